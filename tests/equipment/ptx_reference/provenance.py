"""The record of where each form's expected values come from: `manual`, or `hardware` and the GPU that agreed.

Run as a program, it rewrites the record. Without a GPU, forms keep their entries and new ones get `manual`.
"""

from pathlib import Path

from tests.equipment.ptx_reference import families, judging, kernels, nvidia

RECORD = Path(__file__).with_suffix(".txt")
MANUAL = "manual"


def read():
    return dict(line.split(" ", 1) for line in RECORD.read_text().splitlines())


def mistakes_on_hardware(family):
    planned = kernels.plan(families.cases(family))
    return judging.mistakes(nvidia.Hardware(kernels.module_text(planned)), planned)


def main():
    known, forms = read(), families.all_forms()
    if gpu := nvidia.gpu():
        known = dict.fromkeys(forms, f"hardware {gpu}")
        for family in families.NAMES:
            for case, description in mistakes_on_hardware(family).items():
                print(description)
                known |= dict.fromkeys(case.forms, MANUAL)
    RECORD.write_text("".join(f"{form} {known.get(form, MANUAL)}\n" for form in sorted(forms)))


if __name__ == "__main__":
    main()

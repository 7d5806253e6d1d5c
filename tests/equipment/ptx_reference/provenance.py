"""The record of where each form's expected values come from.

    manual          NVIDIA's manual alone.
    ptxas 120/192   The manual, and ptxas computed the same for 120 of the 192 results that are specified.
    hardware sm_90  The manual, and that GPU gave them all.

Run as a program, it rewrites the record. Without a GPU, `hardware` entries stay.
"""

from collections import Counter
from pathlib import Path

from tests.equipment.ptx_reference import families, folding, judging, kernels, nvidia

RECORD = Path(__file__).with_suffix(".txt")
MANUAL, PTXAS, HARDWARE = "manual", "ptxas", "hardware"


def read():
    return dict(line.split(" ", 1) for line in RECORD.read_text().splitlines())


def ptxas_claims(record):
    """For each form, how many results ptxas is said to confirm, and of how many."""
    entries = ((form, entry.split(" ")) for form, entry in record.items())
    return {form: tuple(map(int, words[1].split("/"))) for form, words in entries if words[0] == PTXAS}


def ptxas_evidence(folded):
    """The same, from all the cases of each form. One result that ptxas contradicts leaves it none."""
    confirmed, specified, contradicted = Counter(), Counter(), set()
    for each in folded:
        for form in each.case.forms:
            confirmed[form] += sum(it.is_confirmed for it in each.comparisons)
            specified[form] += len(each.comparisons)
        contradicted.update(each.case.forms if each.contradictions else ())
    return {
        form: (count, specified[form])
        for form, count in confirmed.items()
        if count and form not in contradicted
    }


def overclaims(claims, evidence):
    found = ((form, claim, evidence.get(form, (0, claim[1]))) for form, claim in claims.items())
    return [
        f"{form}: the record says {claim[0]}/{claim[1]}, and ptxas confirms {count}/{total}"
        for form, claim, (count, total) in found
        if claim[0] > count or claim[1] != total
    ]


def mistakes_on_hardware(family):
    planned = kernels.plan(families.cases(family))
    return judging.mistakes(nvidia.Hardware(kernels.module_text(planned)), planned)


def _on_hardware(forms):
    if not (gpu := nvidia.gpu()):
        return {form: entry for form, entry in read().items() if entry.startswith(HARDWARE)}
    for family in families.NAMES:
        for case, description in mistakes_on_hardware(family).items():
            print(description)
            forms = forms - set(case.forms)
    return dict.fromkeys(forms, f"{HARDWARE} {gpu}")


def main():
    forms, folded = families.all_forms(), folding.fold(folding.all_cases())
    for each in folded:
        for contradiction in each.contradictions[:1]:
            print(f"{each.case.name}: {contradiction}")
    known = {form: f"{PTXAS} {count}/{total}" for form, (count, total) in ptxas_evidence(folded).items()}
    known |= _on_hardware(forms)
    RECORD.write_text("".join(f"{form} {known.get(form, MANUAL)}\n" for form in sorted(forms)))


if __name__ == "__main__":
    main()

"""What a checkout's command line takes and gives, found by running it."""

import re

from tests.equipment import bundles, packages
from tests.guard.checkouts import Checkout
from tests.guard.sessions import session
from tests.ptx.samples import SQUARES

COMMANDS = (
    *("add-target", "apply", "batch", "check", "compress", "explain", "extract", "inspect", "manifest"),
    *("prune", "restore", "shelter", "targets", "verify"),
)
SETTINGS = {
    "targets": '["gfx1030"]',
    "from": '"gfx1030"',
    "method": '["relabel"]',
    "allow": '["partial"]',
    "exclude": '["*.a"]',
    "prune": "true",
    "ptx": '"newest"',
    "compress": "true",
    "level": "3",
    "min-rocm": "6.2",
    "min_rocm": '"6.2"',
    "min-driver": "535",
    "max-size": '"1MB"',
    "local-version": '"more"',
    "no-such-key": "1",
}
_LINES = """
    targets
    explain gfx1030 gfx1100
    explain gfx1030 gfx803
    inspect k
    inspect k --by kernel
    extract k -o images
    check k -t gfx1030
    check k -t gfx1031,gfx803
    check k -t gfx1030 --max-size 1
    add-target k gfx1031 -n
    add-target k gfx1031,gfx1100
    add-target k gfx1031
    manifest k
    verify k
    compress k -o small
    prune k --for gfx1031 -o few
    restore k
    apply k gfx1032 --prune --compress -o applied
    add-target k.ptx gfx1100 -o ported
    add-target wheels/demo-1.0-py3-none-linux_x86_64.whl gfx1031 -w out
    manifest out/demo-1.0-py3-none-linux_x86_64.whl
    batch wheels gfx1031 -o batch -j1
    shelter images stash
    inspect
    add-target k gfx13
    add-target k gfx803
    inspect half
    inspect absent
"""
_ABOUT_THIS_MACHINE = "old-runtime"
_OPTION = re.compile(r"^  (-[\w-]+(?:(?:,| /) -[\w-]+)*)(?: (\S+))?(?:  |$)", re.MULTILINE)


def _options(command, help):
    yield f"fatpack {command} takes {re.search(r'OPTIONS](.*)', help)[1].strip() or 'no argument'}"
    for names, value in _OPTION.findall(help):
        spellings = re.split(", | / ", names)
        for name in spellings:
            meaning = f", as {spellings[-1]}" * (name != spellings[-1] and "/" not in names)
            yield f"fatpack {command} has {name}{' VALUE' * bool(value)}{meaning}"
        for choice in value[1:-1].split("|") if value.startswith("[") else ():
            yield f"fatpack {command} has {spellings[-1]} {choice}"


def _fields(path, value):
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _fields(f"{path}.{name}", each)
    elif isinstance(value, list):
        yield f"{path}: list"
        for each in value:
            yield from _fields(f"{path}[]", each)
    else:
        yield path if value is None else f"{path}: {type(value).__name__}"


def _answers(line, step):
    answer = step["stdout"] if isinstance(step["stdout"], dict) else {}
    yield f"`{line}` exits with {step['exit']}, status {answer.get('status')}, schema {answer.get('schema')}"
    codes = (each.get("code") for each in answer.get("problems", ()))
    yield from (f"`{line}` reports {code}" for code in codes if code != _ABOUT_THIS_MACHINE)
    yield from _fields(f"JSON of {line.split()[0]}: ", answer)


def facts(folder, scratch):
    bundle = bundles.small_bundle("gfx1030")
    wheel = packages.wheel(scratch, [("demo/k.hipfb", bundle)])
    files = {"k": bundle, "half": bundle[:-100], "k.ptx": SQUARES.encode(), f"wheels/{wheel.name}": wheel}
    files |= {f"{key}.toml": f"[tool.fatpack]\n{key} = {it}".encode() for key, it in SETTINGS.items()}
    lines = [f"check k -t gfx1030 --config {key}.toml" for key in SETTINGS]
    lines += map(str.strip, _LINES.strip().splitlines())
    helps, steps, variables = Checkout(folder).run(
        session({}, "--version", *(f"{name} --help" for name in COMMANDS), json=False),
        session(files, *lines),
        session(files, "add-target k", FATPACK_TARGETS="gfx1100", FATPACK_CACHE_DIR="cache"),
    )
    version, *helps = helps.values()
    yield f"fatpack --version prints {re.sub(r'[0-9].*', 'VERSION', version['stdout'].strip())}"
    for command, step in zip(COMMANDS, helps, strict=True):
        yield from _options(command, step["stdout"]) if step["exit"] == 0 else ()
    for line, step in zip(lines, steps.values(), strict=True):
        yield from _answers(line, step)
    (step,) = variables.values()
    yield from ["FATPACK_TARGETS names the targets"] * ("k" in step["changed"])
    yield from ["FATPACK_CACHE_DIR places the job cache"] * ("cache" in step["changed"])

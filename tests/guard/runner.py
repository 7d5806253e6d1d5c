"""Runs inside one checkout: reads a case from each line, and prints its outcome.

It must work for any version, so it uses only the command line, exported names and `translation_product`.
"""

import hashlib
import importlib
import json
import os
import pkgutil
import runpy
import shlex
import stat
import subprocess
import sys
import tempfile
import traceback
from contextlib import suppress
from functools import cache
from pathlib import Path

import fatpack
from tests.equipment.translation import translation_product

CHECKOUT, CONTENTS = map(Path, sys.argv[1:])


def keep(content):
    name = hashlib.sha256(content).hexdigest()
    if not (CONTENTS / name).exists():
        with tempfile.NamedTemporaryFile(dir=CONTENTS, delete=False) as stream:
            stream.write(content)
        os.replace(stream.name, CONTENTS / name)
    return {"sha256 of the bytes": name}


def translate(image, target, partial):
    try:
        product = translation_product((CONTENTS / image).read_bytes(), target, partial)
    except fatpack.FatpackError as error:
        return {"exit": error.exit_code, "code": error.code, "message": error.message}
    except Exception:
        return {"exit": "crash", "message": traceback.format_exc(-2)}
    return {
        "exit": 0,
        "image": keep(product.image),
        "kernels": product.kernel_count,
        "checks": " ".join(product.checks),
        "warnings": [f"{each.code}: {each.message}" for each in product.warnings],
        "trapped": {each.name: each.reason for each in product.trapped},
    }


@cache
def import_commands():
    """Once, so that each fork starts warm."""
    for name in fatpack.__all__:
        getattr(fatpack, name)
    for module in pkgutil.walk_packages(importlib.import_module("fatpack.cli").__path__, "fatpack.cli."):
        importlib.import_module(module.name)


def become_command(arguments, folder, environment, output, errors):
    code = os.EX_SOFTWARE
    try:
        os.chdir(folder)
        os.environ.update(environment)
        os.dup2(output.fileno(), 1)
        os.dup2(errors.fileno(), 2)
        sys.argv = ["fatpack", *arguments]
        runpy.run_module("fatpack", run_name="__main__")
    except SystemExit as end:
        code = end.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


def command(arguments, folder, environment):
    import_commands()
    temporary = tempfile.TemporaryFile
    with tempfile.TemporaryDirectory() as empty, temporary("w+") as output, temporary("w+") as errors:
        if not (child := os.fork()):
            become_command(arguments, folder, environment | {"XDG_CACHE_HOME": empty}, output, errors)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        output.seek(0)
        errors.seek(0)
        printed, logged = (each.read().replace(str(folder), "$PWD") for each in (output, errors))
    with suppress(ValueError):
        printed = json.loads(printed)
    return {"exit": "crash" if "Traceback" in logged else code, "stdout": printed, "stderr": logged}


def state_of(path, folder):
    state = {"mode": stat.filemode(path.lstat().st_mode)}
    if path.is_symlink():
        return state | {"link": str(path.readlink())}
    if path.name == "fatpack-batch.json":  # Its key is a digest of fatpack's own code.
        return state | json.loads(path.read_text().replace(str(folder), "$PWD")) | {"key": None}
    return state | {"content": keep(path.read_bytes())} if path.is_file() else state


def session(files, lines, environment):
    """What each line printed, and the files that it changed. A line that starts with `!` is for the shell."""
    outcome = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()

        def snapshot():
            return {
                str(path.relative_to(folder)): state_of(path, folder) for path in sorted(folder.rglob("*"))
            }

        for path, content in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes((CONTENTS / content).read_bytes())
        state = snapshot()
        for number, line in enumerate(lines, 1):
            if line.startswith("!"):
                subprocess.run(line[1:], shell=True, cwd=folder, capture_output=True)
                state = snapshot()
                continue
            result = command(shlex.split(line), folder, environment)
            earlier, state = state, snapshot()
            changed = {
                path: state.get(path) for path in earlier | state if earlier.get(path) != state.get(path)
            }
            outcome[f"{number}. {line}"] = result | {"changed": changed}
    return outcome


def main():
    for module in ("fatpack", "tests.equipment.translation"):
        assert Path(sys.modules[module].__file__).is_relative_to(CHECKOUT), f"{module} is another checkout's"
    os.umask(0o022)
    print("ready", flush=True)
    for line in sys.stdin:
        case = json.loads(line)
        print(json.dumps((session if "lines" in case else translate)(**case)), flush=True)


main()

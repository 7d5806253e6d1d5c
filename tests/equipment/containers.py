"""Release archives, conda packages and RPMs, made and unpacked by their own tools."""

import hashlib
import json
import os
import zipfile

from tests.equipment import judges, packages

CONDA_STEM = "demo-1.0-0"
PLACEHOLDER = "/build/_h_env" + "_placehold" * 24
_SPEC = """
%global __os_install_post %{{nil}}
%global debug_package %{{nil}}
Name: demo
Version: 1
Release: 1
Summary: A test
License: MIT
AutoReqProv: no
%description
A test.
%install
cp -a {tree}/. %{{buildroot}}
%files
/*
%ghost /absent
"""


def write_tree(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    return root


def zipped(path, members):
    """`members` are (name or ZipInfo, content)."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members:
            archive.writestr(packages.zip_info(name) if isinstance(name, str) else name, content)
    return path


def pack(tree, path, *options):
    """By its suffix. A conda package's tree needs `describe_for_conda` first."""
    names = sorted(os.listdir(tree))
    if path.name.startswith(CONDA_STEM):
        packages.python_tool("cph", "create", tree, path.name, "--out-folder", path.parent, *options)
    elif path.suffix == ".zip":
        judges.run("zip", "-qry", *options, path, *names, cwd=tree)
    else:
        judges.run("tar", "--sort=name", *options, "-caf", path, "-C", tree, *names)
    return path


def unpack(path, folder):
    folder.mkdir()
    if path.name.startswith(CONDA_STEM):
        packages.python_tool("cph", "extract", path, "--dest", folder)
    elif path.suffix == ".zip":
        judges.run("unzip", "-q", path, "-d", folder)
    else:
        assert judges.run("sh", "-c", 'tar -xpf "$0" -C "$1" 2>&1', path, folder) == ""
    return folder


def describe_for_conda(tree):
    """Write `info` as conda-build does: a link has its file's digest, and placeholders are searched for."""
    entries = []
    for path in sorted(it for it in tree.rglob("*") if it.is_file()):
        content = path.read_bytes()
        entry = {
            "_path": path.relative_to(tree).as_posix(),
            "path_type": "softlink" if path.is_symlink() else "hardlink",
            "sha256": hashlib.sha256(content).hexdigest(),
            "size_in_bytes": len(content),
        }
        if PLACEHOLDER.encode() in content and not path.is_symlink():
            entry |= {"file_mode": "binary", "prefix_placeholder": PLACEHOLDER}
        entries.append(entry)
    index = {"name": "demo", "version": "1.0", "build": "0", "build_number": 0, "depends": []}
    texts = {
        "index.json": json.dumps(index | {"subdir": "linux-64"}),
        "paths.json": json.dumps({"paths": entries, "paths_version": 1}, indent=2, sort_keys=True),
        "files": "".join(f"{it['_path']}\n" for it in entries),
        "has_prefix": "".join(f"{PLACEHOLDER} binary {it['_path']}\n" for it in entries if "file_mode" in it),
    }
    write_tree(tree / "info", {name: text.encode() for name, text in texts.items()})
    return tree


def micromamba(root, *arguments):
    """With a package cache of its own, and all of its checks."""
    options = ["--yes", "--offline", "--no-rc", f"--root-prefix={root}"]
    settings = {"MAMBA_SAFETY_CHECKS": "enabled", "MAMBA_EXTRA_SAFETY_CHECKS": "true", "HOME": str(root)}
    return judges.run("micromamba", *arguments, *options, env={"PATH": os.environ["PATH"], **settings})


def install_with_micromamba(package, prefix):
    digest = hashlib.md5(package.read_bytes()).hexdigest()  # The checks ask for it.
    (specs := prefix.with_suffix(".txt")).write_text(f"@EXPLICIT\n{package.as_uri()}#{digest}\n")
    micromamba(prefix.with_name(f"{prefix.name}-root"), "create", f"--prefix={prefix}", f"--file={specs}")
    return prefix


def rpm(tree, folder, payload="w3.zstdio"):
    folder.mkdir(exist_ok=True)
    (folder / "demo.spec").write_text(_SPEC.format(tree=tree))
    macros = {"_topdir": folder, "_rpmdir": folder, "_binary_payload": payload, "_build_id_links": "none"}
    macros |= {
        "_buildhost": "host",
        "use_source_date_epoch_as_buildtime": 1,
        "clamp_mtime_to_source_date_epoch": 1,
    }
    options = [f"--define={name} {value}" for name, value in macros.items()]
    judges.run("rpmbuild", "-bb", *options, folder / "demo.spec", env=os.environ | {"SOURCE_DATE_EPOCH": "1"})
    (built,) = folder.glob("*/demo-*.rpm")
    return built

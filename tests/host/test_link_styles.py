"""Every way to link a fat binary, rewritten, run, and handed to the tools that packagers use."""

import lief
import pytest

from tests.equipment.host_fixtures import (
    LLD,
    PAGE,
    SOURCES,
    TOOLS,
    after_steps,
    assembly,
    new_complaints,
    opened,
    printed,
    rewritten,
)

FIXED = "-fno-pie -no-pie"
EXPORTED = assembly(".globl first, second")
STYLES = {
    "bfd": ["-shared"],
    "bfd-pie": ["-pie"],
    "bfd-fixed": [FIXED],
    "bfd-static-pie": ["-static-pie"],
    "bfd-static": ["-static"],
    "bfd-relr": ["-shared -Wl,-z,pack-relative-relocs"],
    "bfd-relr-pie": ["-pie -Wl,-z,pack-relative-relocs,-z,now"],
    "bfd-rx": ["-shared -Wl,-z,noseparate-code"],
    "bfd-rx-fixed": [f"{FIXED} -Wl,-z,noseparate-code"],
    "bfd-rw": ['-shared -DFLAGS="aw"'],
    "bfd-rw-pie": ['-pie -DFLAGS="aw"'],
    "bfd-huge-pages": ["-shared -Wl,-z,noseparate-code,-z,max-page-size=0x200000"],
    "bfd-no-notes": ["-shared -Wl,--build-id=none,--hash-style=sysv"],
    "bfd-debug": ["-shared -g -Wl,--emit-relocs"],
    "bfd-tiny": ['-shared -DBUNDLE_SIZE="8"'],
    "bfd-symbolic": ["-shared", EXPORTED],
    "bfd-code-first": [f"-shared -Wl,-z,noseparate-code,-z,ibt,-T,{SOURCES / 'code_first.ld'}"],
    "bfd-after-bss": [f"-shared -Wl,-T,{SOURCES / 'after_bss.ld'}"],
    "gold": ["-shared -fuse-ld=gold"],
    "gold-pie": ["-pie -fuse-ld=gold"],
    "gold-fixed": [f"{FIXED} -fuse-ld=gold"],
    "gold-rw": ['-shared -fuse-ld=gold -DFLAGS="aw"'],
    "lld": [f"-shared {LLD}"],
    "lld-pie": [f"-pie {LLD}"],
    "lld-fixed": [f"{FIXED} {LLD}"],
    "lld-relr": [f"-shared {LLD} -Wl,-z,pack-relative-relocs"],
    "lld-rx": [f"-shared {LLD} -Wl,--no-rosegment"],
    "lld-rw": [f'-shared {LLD} -DFLAGS="aw"'],
    "lld-64k-pages": [f"-pie {LLD} -Wl,-z,max-page-size=0x10000"],
    "lld-symbolic": [f"-shared {LLD}", EXPORTED],
    "lld-after-bss": [f"-shared {LLD} -Wl,-T,{SOURCES / 'after_bss.ld'}"],
}
SEQUENCES = [
    *([tool, "rewrite"] for tool in TOOLS),
    *(["rewrite", tool, "rewrite"] for tool in TOOLS),
    *(["rewrite", tool, "patchelf"] for tool in TOOLS if tool != "patchelf"),
    *(["rewrite", "patchelf", tool] for tool in TOOLS if tool != "patchelf"),
    ["patchelf", "rewrite", "strip"],
    ["patchelf", "rewrite", "patchelf", "rewrite"],
]


@pytest.fixture(params=STYLES)
def binary(request, workshop):
    options, *others = STYLES[request.param]
    return workshop.build(*options.split(), *others)


def test_the_new_bundles_are_registered(workshop, binary, tmp_path):
    assert workshop.output(binary) == printed("first", "second")
    result = rewritten(binary, tmp_path / "out")
    assert workshop.output(result) == printed("new0", "new1")
    assert not new_complaints(result.path, binary.path)


def test_lief_finds_all_else_unchanged(binary, tmp_path):
    before, after = lief.parse(binary.path), lief.parse(rewritten(binary, tmp_path / "out").path)
    patched = {".hip_fatbin", ".hipFatBinSegment", ".dynamic", ".dynsym", ".symtab", ".rela.dyn"}
    assert [section.name for section in after.sections] == [section.name for section in before.sections]
    for old, new in zip(before.sections, after.sections, strict=True):
        if old.name not in patched and old.type != lief.ELF.Section.TYPE.NOBITS:
            assert bytes(new.content) == bytes(old.content), old.name
        if old.name in (".text", ".rodata", ".data", ".bss", ".eh_frame", ".got"):
            assert new.virtual_address == old.virtual_address
    for symbol, word in (("first", b"new0\0"), ("second", b"new1\0")):
        assert bytes(after.get_content_from_virtual_address(after.get_symbol(symbol).value, 5)) == word


def test_rewriting_again_leaves_no_dead_space(workshop, binary, tmp_path):
    current = once = rewritten(binary, tmp_path / "once")
    for step, size in enumerate((300_003, 17, 5_000, 1_000_001, 70001)):
        current = rewritten(current, tmp_path / f"step{step}", bundle_size=size)
        assert workshop.output(current) == printed("new0", "new1")
    assert current.path.read_bytes() == once.path.read_bytes()


@pytest.mark.quick_share(8)
def test_packaging_tools_leave_it_working(workshop, binary, tmp_path):
    """Each sequence is also run without fatpack: one that breaks the file by itself proves nothing."""
    judged = 0
    for steps in SEQUENCES:
        try:
            control = after_steps(binary, [step for step in steps if step != "rewrite"], tmp_path / "control")
            assert workshop.output(control) == printed("first", "second")
        except AssertionError:
            continue
        result = after_steps(binary, steps, tmp_path / "result")
        assert workshop.output(result) == printed("new0", "new1"), steps
        assert _overhead(result) <= _overhead(control) + _slack(binary), steps
        assert not new_complaints(result.path, control.path, steps), steps
        judged += 1
    assert judged >= len(TOOLS)


def _overhead(binary):
    with opened(binary.path) as host:
        return host.source.size - host.fatbin.size


def _slack(binary):
    """Padding, and the place that a loader table leaves when it makes way for the program headers."""
    parsed = lief.parse(binary.path)
    tables = [section.size for section in parsed.sections if section.name.startswith(".rela")]
    return 4 * PAGE + max(segment.alignment for segment in parsed.segments) + max(tables)

"""`verify` on bundles that the released version compiled from PTX."""

import pytest

from tests.equipment import released
from tests.equipment.command import problems, report
from tests.ptx.samples import HEADER, SQUARES, kernel

BORROW_THEN_CARRY = HEADER + kernel("sub.cc.u32 %r2, %r0, 2; addc.u32 %r1, 0, 0;")


@pytest.mark.parametrize(
    ("text", "is_wrong"), [(BORROW_THEN_CARRY, True), pytest.param(SQUARES, False, marks=pytest.mark.slow)]
)
def test_it_warns_of_the_bundle_alone_and_judges_it_beside_its_ptx(text, is_wrong, tmp_path):
    ptx, old, new = (tmp_path / name for name in ("module.ptx", "old.hipfb", "new.hipfb"))
    ptx.write_text(text)
    released.fatpack("add-target", ptx, "gfx1100", "-o", old)
    assert "add-target on the CUDA file again" in problems(report("verify", old))["early-port"]
    together = report("verify", old, ptx, exit_code=is_wrong)
    assert list(problems(together)) == ["known-fault"] * is_wrong
    assert together["files"][0]["passed"] != is_wrong
    report("add-target", ptx, "gfx1100", "-o", new)
    assert report("verify", new)["problems"] == []

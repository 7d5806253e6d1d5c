"""Give a linked file a read-only section of fatpack's own. It is loaded, so that no strip removes it."""

from __future__ import annotations

from fatpack.formats.host.layout import plan_extension, plan_rewrite
from fatpack.formats.host.placement import BUNDLE_ALIGNMENT, refusal
from fatpack.formats.host.reader import FatbinSection, HostElf
from fatpack.formats.patchwork import Patchwork


def with_section(host: HostElf, name: str, content: Patchwork) -> Patchwork:
    """It takes the place of an earlier section of that name."""
    if host.tables is None or host.unsupported or host.is_object:
        raise refusal(host.source, host.unsupported or "it is not a linked file")
    anchor = host.anchor
    if old := host.tables.indices_named(name):
        holder = HostElf(host.source, host.tables, {name: FatbinSection(host.tables, old[0], ())})
        layout = plan_rewrite(holder, content.size, {}, name)
        return layout.around(content, layout.fatbin_offset)
    layout, sections = plan_extension(anchor, {}, name, content.size, BUNDLE_ALIGNMENT, is_code=False)
    return layout.around(content, sections[-1].offset)

"""Put new images into their archives, and a host view into their library."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from fatpack.drafting.added import Histories, sound_manifest, with_additions
from fatpack.drafting.draft import Draft
from fatpack.drafting.images import Made
from fatpack.drafting.kpack.outputs import write_beside
from fatpack.drafting.kpack.shelves import Shelves, first_input
from fatpack.formats.kpack.archive import Slot
from fatpack.planning.binaries import InputPlan
from fatpack.planning.kpack import home_of
from fatpack.rewrite.views import with_view


def add_to_archives(draft: Draft, made: Mapping[InputPlan, Sequence[Made]], histories: Histories) -> None:
    for plan in made:
        if plan.shown and plan.input.split:
            own = plan.input.split.own
            viewed, past = with_view(own, plan.shown, plan.view, plan.own_folders), histories.of(own).result()
            item = next(it for it in draft.items if plan.input in it.package.inputs)
            item.change(plan.input, {0: with_additions(own, (), past, viewed, {}, draft.spool, draft.jobs)})
    splits = {plan: plan.input.split for plan, images in made.items() if plan.input.split and images}
    shelves = Shelves(draft, splits.values())
    for plan, split in splits.items():
        sound_manifest(plan.input.files[0])
        for each in made[plan]:
            task, target, (_, image) = each.task, each.recipe.result, each.entry
            shelf = shelves.at(
                home_of(split, task.index, task.donors[each.recipe.source], target), target.processor
            )
            slot = Slot(image, image.size, None).stored_as(shelf.base.codec, draft.spool)
            shelf.put((split.keys[task.index], str(target)), slot, each.change)
    for shelf in shelves.changed():
        new, home = shelf.rewritten(first_input(shelf, is_adding=True)), shelf.home
        if home.member and home.pack.input.path is None:
            write_beside(draft, shelves.item_of(shelf), home.member, new)
        else:
            shelves.store(shelf, new)

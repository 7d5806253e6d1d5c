"""The pairs of processors that `routes.toml` joins in one step."""

import re

from fatpack.core.gpus import processors
from fatpack.recompile.routes import routes_to
from tests.equipment.features import known_processors


def _direct_routes():
    """Between processors that the judges' LLVM knows."""
    known = known_processors() & processors().keys()
    routes = (route for destination in sorted(known) for route in routes_to(destination))
    return [route for route in routes if route.source in known and not route.through]


def translations():
    """Those that rewrite instructions."""
    return {
        (each.source, each.destination) for each in _direct_routes() if "known-instructions" in each.checks
    }


def relabels():
    """Those that keep the instructions, apart from generic code, which LLVM builds for each member."""
    kept = (each for each in _direct_routes() if "known-instructions" not in each.checks)
    return {(each.source, each.destination) for each in kept if "generic" not in each.source}


def _family(processor):
    """gfx8 and gfx9 are families of unlike GPUs."""
    if processor.startswith("gfx1"):
        return processors()[processor].generation
    return "gfx900" if re.fullmatch("gfx90[29c]|gfx9-generic", processor) else processor


def by_route():
    """The pairs under the names of their routes, such as "gfx10.3 to gfx11"."""
    routes = {"between siblings": sorted(relabels())}
    for pair in sorted(translations()):
        routes.setdefault(" to ".join(map(_family, pair)), []).append(pair)
    return routes

"""Tensor-core instructions, in which the 32 lanes of a warp hold matrices between them.

Every matrix is made of *tiles*. A tile has 8 lines, and lane 4 * g + t holds quarter t of line g. A line of
a factor runs along the dimension that is summed, and its quarter is one register. A line of a sum has 8
elements. PTX has all lanes take part in these instructions, so any lane's register can be fetched.
"""

from __future__ import annotations

from fatpack.recompile.ptx.lowering.matrices import fragments, moves, products
from fatpack.recompile.ptx.site import Site


def _wmma(site: Site) -> None:
    steps = {"load": fragments.load, "store": fragments.store, "mma": products.wmma}
    steps[site.need(*steps)](site)


LOWERINGS = {
    "ldmatrix": moves.load,
    "stmatrix": moves.store,
    "movmatrix": moves.transpose,
    "mma": products.mma,
    "wmma": _wmma,
}

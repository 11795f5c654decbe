"""Triangulations."""

from ctypes import byref
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ._binding import (
    Context,
    Device,
    Error,
    Indices,
    Reals,
    address,
    count,
    indices,
    number_of,
    reals,
)
from ._library import Bounds, library


@dataclass(frozen=True, eq=False)
class Mesh:
    points: Reals
    """(n, 2): those of the input, and then the crossings and Steiner points."""
    triangles: Indices
    """(m, 3), counter-clockwise."""


def fetch_mesh(context: Context, given: Reals, counts: list[int]) -> tuple[Reals, Indices]:
    points, triangles = np.empty((len(given) + counts[1], 2)), np.empty((counts[0], 3), np.int32)
    points[: len(given)] = given
    context.call("fetch", triangles, points[len(given) :] if counts[1] else None)
    return points, triangles


def triangulate(
    points: ArrayLike,
    segments: ArrayLike | None = None,
    *,
    holes: ArrayLike | None = None,
    domain: Literal["hull", "enclosed", "even_odd"] = "hull",
    min_angle: float = 0,
    max_area: float = 0,
    sizes: ArrayLike | None = None,
    conforming: bool = False,
    split: Literal["all", "interior", "none"] = "all",
    max_steiner_points: int | None = None,
    heights: ArrayLike | None = None,
    max_error: float | None = None,
    device: Device = None,
) -> Mesh:
    """The exact constrained Delaunay triangulation of (n, 2) points.

    Args:
        segments: Pairs of point numbers, which become edges. They may cross.
        holes: Points from which triangles are carved away, as far as the segments.
        domain: The convex hull, what the segments enclose, or the even-odd inside of their rings.
        min_angle: Adds points until triangles have this many degrees, up to 42.
        max_area: Adds points until no triangle is larger.
        sizes: Rows of x, y and the length that edges should have there.
        conforming: Adds points until every edge is Delaunay.
        split: Which segments may get points.
        max_steiner_points: A limit on the points that are added.
        heights: One for each point. It goes with `max_error`.
        max_error: Uses only as many points as keep all heights within this of the mesh.
        device: "cpu", "gpu" or a GPU's number. The default is a GPU if there is one.
    """
    xy = reals(points, "points", 2)
    ends = None if segments is None else indices(segments, "segments", 2)
    seeds = None if holes is None else reals(holes, "holes", 2)
    field = None if sizes is None else reals(sizes, "sizes", 3)
    z = None if heights is None else reals(heights, "heights")
    if (z is None) != (max_error is None) or (z is not None and len(z) != len(xy)):
        raise Error("max_error goes with heights, one for each point")
    bounds = Bounds(
        min_angle,
        max_area,
        address(field),
        0 if field is None else len(field),
        count(max_steiner_points, "max_steiner_points"),
        bool(conforming),
        number_of(split, ("all", "interior", "none"), "split"),
        address(z),
        max_error or 0,
    )
    context = library.context(device)
    context.call("set_bounds", byref(bounds))
    counts = context.counts_of(
        "triangulate",
        xy,
        len(xy),
        ends,
        0 if ends is None else len(ends),
        seeds,
        0 if seeds is None else len(seeds),
        number_of(domain, ("hull", "enclosed", "even_odd"), "domain"),
    )
    return Mesh(*fetch_mesh(context, xy, counts))

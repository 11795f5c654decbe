"""Triangulations."""

import os
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from . import _library, _views
from ._arrays import Array, Error, count, indices, number_of, reals
from ._binding import Call, Device, Listener
from ._layers import Fill, MultiPolygons, points_or_layer, view_of
from ._library import Input, Options, library

Extra = Literal[
    "neighbours",
    "edges",
    "triangle_edges",
    "subsegments",
    "carved",
    "duplicates",
    "circumcentres",
    "angle_histogram",
    "crossing_segments",
    "crossing_parameters",
    "steiner_ends",
    "blend_points",
    "blend_weights",
    "conflicts",
]


@dataclass(eq=False, repr=False)
class Triangles:
    points: Array
    """(n, 2): those of the input, and then the crossings and Steiner points. If there are no new ones,
    it may share the input's memory."""
    triangles: Array
    """(m, 3), counter-clockwise."""

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {len(self.points)} points, {len(self.triangles)} triangles>"
        )

    def _repr_svg_(self) -> str | None:
        if max(len(self.points), 3 * len(self.triangles)) > _views.MOST_POINTS:
            return None
        triangles, regions = _views.on_host(self.triangles), getattr(self, "regions", None)
        regions = np.zeros(len(triangles), int) if regions is None else _views.on_host(regions)
        shapes = ((triangles[regions == k].tolist(), _views.colour(k)) for k in np.unique(regions))
        return _views.svg(_views.on_host(self.points), shapes)


class Located(NamedTuple):
    triangles: Array
    """By query, the first that holds it, edges included; or -1."""
    weights: Array
    """(n, 3): those of that triangle's corners."""


class _Index:
    def __init__(self, call: Call) -> None:
        self.handle = library.c.take_index(call.context.handle) or call.context.fail()
        weakref.finalize(self, library.c.free_index, self.handle).atexit = False


@dataclass(eq=False, repr=False)
class Mesh(Triangles):
    """The arrays after `heights` are there if `also` names them. In all, -1 is none."""

    _arguments: dict[str, Any] = field(default_factory=dict)
    regions: Array = None
    """By triangle, if there are seeds or polygons: the number of its own plus 1, or 0."""
    heights: Array = None
    """By point, if they were given and no `max_error`."""
    neighbours: Array = None
    """(m, 3): the triangle opposite each corner."""
    edges: Array = None
    """Rows of its two points, the triangles left and right, and the first segment along it."""
    triangle_edges: Array = None
    """(m, 3): the edge opposite each corner."""
    subsegments: Array = None
    """What the segments became: rows of two points, the segment and the edge."""
    carved: Array = None
    """The rest of the convex hull's triangles."""
    duplicates: Array = None
    """Rows of a point and the first one at its place, which stands for it."""
    circumcentres: Array = None
    angle_histogram: Array = None
    """Of the triangles' least angles, in steps of 5 degrees."""
    crossing_segments: Array = None
    """By crossing, the first segment through it."""
    crossing_parameters: Array = None
    """How far along that segment it is, from 0 to 1."""
    steiner_ends: Array = None
    """By Steiner point, the ends of the unrefined edge that it is on."""
    blend_points: Array = None
    """By Steiner point, three earlier points, whose values give its own with `blend_weights`."""
    blend_weights: Array = None
    conflicts: Array = None
    """Where two heights meet: rows of x, y, the lower and the higher."""

    def locate(self, queries: Any, *, progress: Listener = None) -> Located:
        """Finds (n, 2) points. The first call makes the mesh again, to keep it on the device."""
        call = Call(library, self._arguments["device"], self.triangles)
        by_process: dict[int, _Index] = vars(self).setdefault("_indices", {})
        if os.getpid() not in by_process:
            _run(call, self._arguments, progress, _library.INDEXED)
            again = call.array(b"triangles")
            if again.shape != self.triangles.shape or not (again == self.triangles).all():
                raise Error("the mesh or its input has changed since it was made")
            by_process[os.getpid()] = _Index(call)
        rows = call.reals(points_or_layer(queries), "queries", 2)
        call.run(library.c.locate, progress, by_process[os.getpid()].handle, *rows)
        return Located(call.array(b"found"), call.array(b"weights"))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_indices": {}}


def _by(rows: tuple[int | None, int], wanted: int, name: str, of: str) -> int | None:
    if rows[1] != wanted:
        raise Error(f"there must be one of {name} for each {of}: {wanted}, not {rows[1]}")
    return rows[0]


def _input_of(call: Call, given: dict[str, Any]) -> Any:
    record = Input()
    if isinstance(given["points"], MultiPolygons):
        if any(given[name] is not None for name in ("segments", "holes", "regions", "heights")):
            raise Error("polygons take no segments, holes, regions or heights")
        record.layer = view_of(call, given["points"], given["fill"])
        return record
    record.points, record.point_count = call.reals(given["points"], "points", 2)
    if given["segments"] is not None:
        record.segments, record.segment_count = call.indices(given["segments"], "segments", 2)
    if given["holes"] is not None:
        record.holes, record.hole_count = call.reals(given["holes"], "holes", 2)
    if given["regions"] is not None:
        record.region_seeds, record.region_seed_count = call.reals(given["regions"], "regions", 2)
    if given["heights"] is not None:
        rows = call.reals(given["heights"], "heights")
        record.heights = _by(rows, record.point_count, "the heights", "point")
    elif given["max_error"] is not None or given["remove_terraces"]:
        raise Error("max_error and remove_terraces need heights")
    if given["polygons"] is not None:
        rows = call.keep(indices(np.add(given["polygons"], 1), "polygons, plus 1,") - 1)
        record.polygons = _by(rows, record.segment_count, "the polygons", "segment")
    return record


def _add_sizes(call: Call, record: Any, sizes: Any, areas: Any) -> None:
    if sizes is not None and areas is not None:
        raise Error("give sizes or areas, not both")
    if sizes is not None:
        rows = reals(_views.on_host(sizes), "sizes", 3)
        record.size_points, record.size_point_count = call.reals(rows[:, :2], "sizes", 2)
        record.sizes = call.reals(rows[:, 2], "sizes")[0]
        return
    points, triangles, bounds = map(_views.on_host, areas)
    record.size_points, record.size_point_count = call.reals(points, "the points of areas", 2)
    record.size_triangles, record.size_triangle_count = call.indices(
        triangles, "their triangles", 3
    )
    record.sizes = _by(call.reals(bounds, "areas"), len(triangles), "the areas", "triangle")


def _run(call: Call, given: dict[str, Any], progress: Listener, flags: int = 0) -> None:
    domain = number_of(given["domain"], ("hull", "enclosed", "even_odd"), "domain")
    record = Options(domain, 0, given["min_angle"], given["max_area"], given["max_edge"])
    if given["split"] != "all":
        record.splits = number_of(given["split"], ("all", "interior", "none"), "split")
    if given["max_error"] is not None:
        flags, record.max_error = flags | _library.SIMPLIFY, given["max_error"]
    elif given["heights"] is not None:
        flags |= _library.SURFACE
    if given["remove_terraces"]:
        flags |= _library.SURFACE | _library.REMOVE_TERRACES
    if given["conforming"]:
        flags |= _library.CONFORMING
    if given["max_steiner_points"] is not None:
        record.max_steiner_points = count(given["max_steiner_points"], "max_steiner_points", 0)
        flags |= _library.LIMIT_POINTS
    if given["region_areas"] is not None:
        record.region_areas, record.region_area_count = call.reals(
            _views.on_host(given["region_areas"]), "region_areas"
        )
    if given["sizes"] is not None or given["areas"] is not None:
        _add_sizes(call, record, given["sizes"], given["areas"])
    for name in given["also"]:
        number_of(name, tuple(_library.FLAGS_OF_ARRAYS), "each of also")
        flags |= _library.FLAGS_OF_ARRAYS[name]
    if flags & _library.HOST_ONLY and call.is_on_gpu:
        raise Error("blends, and heights without max_error, take arrays on the host")
    record.flags = flags
    arguments = (call.address_of(_input_of(call, given)), call.address_of(record))
    call.run(library.c.mesh, progress, *arguments)


def all_points(call: Call, given: Any) -> Array:
    """Spares the copy if the result has no others."""
    is_ready = type(given) is np.ndarray and given.dtype == np.float64 and given.ndim == 2
    return given if is_ready and call.rows(b"new_points") == 0 else call.array(b"points")


def triangulate(
    points: Any,
    segments: Any = None,
    *,
    holes: Any = None,
    regions: Any = None,
    domain: Literal["hull", "enclosed", "even_odd"] = "hull",
    polygons: ArrayLike | None = None,
    fill: Fill = "shell_less_holes",
    max_edge: float = 0,
    min_angle: float = 0,
    max_area: float = 0,
    region_areas: Any = None,
    sizes: Any = None,
    areas: tuple[Any, Any, Any] | None = None,
    conforming: bool = False,
    split: Literal["all", "interior", "none"] = "all",
    max_steiner_points: int | None = None,
    heights: Any = None,
    max_error: float | None = None,
    remove_terraces: bool = False,
    also: Extra | Iterable[Extra] = (),
    device: Device = None,
    progress: Listener = None,
) -> Mesh:
    """The exact constrained Delaunay triangulation.

    Args:
        points: (n, 2); or Shapely's or GeoPandas's points. Their polygons, or `MultiPolygons`, give
            one mesh of what they fill, in which each polygon is a region.
        segments: Pairs of point numbers, which become edges. They may cross.
        holes: Points from which triangles are carved away, as far as the segments.
        regions: Points that mark regions in the same way.
        domain: The convex hull, what the segments enclose, or the even-odd inside of their rings.
        polygons: For the last: by segment, the polygon that it bounds, or -1 for a mere line.
        fill: The rule for polygons that are given as `points`.
        max_edge: Carves away the triangles with a longer edge.
        min_angle: Adds points until triangles have this many degrees, up to 42.
        max_area: Adds points until no triangle is larger.
        region_areas: The same for each region.
        sizes: Rows of x, y and the length that edges should have there.
        areas: Another mesh's points and triangles, and the greatest area in each of those.
        conforming: Adds points until every edge is Delaunay.
        split: Which segments may get points.
        max_steiner_points: A limit on the points that are added.
        heights: One for each point. New points get theirs, as do those with NaN.
        max_error: Uses only as many points as keep all heights within this of the mesh.
        remove_terraces: Lifts or lowers the flat spots between contours.
        also: The names of more arrays of `Mesh`, such as "neighbours".
        device: "cpu", "gpu" or a GPU's number. The default is the arrays' own, or else the quicker.
        progress: Is called about every 50 ms. What it raises cancels the call.
    """
    points, also = points_or_layer(points), (also,) if isinstance(also, str) else tuple(also)
    given = locals() | {"progress": None}  # for Mesh.locate too
    is_layer = isinstance(points, MultiPolygons)
    lead = points.points if is_layer else points
    call = Call(library, device, lead)
    _run(call, given, progress)
    mesh = Mesh(all_points(call, lead), call.array(b"triangles"), given)
    if is_layer or regions is not None or domain == "even_odd":
        mesh.regions = call.array(b"regions")
    if heights is not None and (max_error is None or remove_terraces):
        mesh.heights = call.array(b"heights")
    for name in also:
        setattr(mesh, name, call.array(name.encode()))
    return mesh

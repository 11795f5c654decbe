"""Booleans, Voronoi cells and many polygons a call."""

from dataclasses import dataclass
from typing import Any, Literal

from ._arrays import Array, number_of
from ._binding import Call, Device, Listener
from ._layers import Fill, MultiPolygons, layer_of, points_or_layer, view_of
from ._library import library
from ._mesh import Triangles, all_points

_LAYOUT = (b"ring_points", b"ring_offsets", b"polygon_offsets", b"offsets")


@dataclass(eq=False, repr=False)
class Overlay(MultiPolygons):
    """Multipolygon i lies in `groups[group_offsets[i] : group_offsets[i + 1]]`."""

    groups: Array
    group_offsets: Array


@dataclass(eq=False, repr=False)
class Cells(MultiPolygons):
    """Multipolygon i is the cell of site i. It may be empty."""

    areas: Array
    centroids: Array


@dataclass(eq=False, repr=False)
class Meshes(Triangles):
    offsets: Array
    """Item i of the input has `triangles[offsets[i] : offsets[i + 1]]`."""
    statuses: Array
    """By item, the greatest among its polygons: 0 good, 1 its edges cross, 2 it has no area,
    3 a coordinate is not finite, 4 it is over a limit. A polygon over 1 has no triangles."""


def overlay(
    a: Any,
    b: Any = None,
    operation: Literal["intersection", "union", "difference", "xor"] = "union",
    *,
    groups: Any = None,
    faces: bool = False,
    fill: Fill = "shell_less_holes",
    device: Device = None,
    progress: Listener = None,
) -> Overlay:
    """A boolean of two layers of polygons, as one multipolygon, or none if nothing is left.

    A layer is `MultiPolygons`, Shapely's polygons, a GeoDataFrame, or a list of polygons, each a list
    of rings with the shell first. A union of one layer dissolves and repairs it. With `groups`, a
    number for each item of `a`, each group is dissolved by itself. With `faces` the result has a
    polygon for each area with the same items over it, which count through `a` and on through `b`.
    """
    first = layer_of(a)
    call = Call(library, device, first.points)
    call.run(
        library.c.overlay,
        progress,
        view_of(call, first, fill, groups),
        number_of(operation, ("intersection", "union", "difference", "xor"), "operation"),
        None if b is None else view_of(call, layer_of(b), fill),
        bool(faces),
    )
    return Overlay(*map(call.array, (*_LAYOUT, b"groups", b"group_offsets")))


def voronoi(
    sites: Any, domain: Any = None, *, device: Device = None, progress: Listener = None
) -> Cells:
    """The cells of (n, 2) sites within a layer of polygons, or in their box widened by a tenth."""
    call = Call(library, device, sites)
    view = None if domain is None else view_of(call, layer_of(domain), "shell_less_holes")
    call.run(library.c.voronoi, progress, *call.reals(points_or_layer(sites), "sites", 2), view)
    return Cells(*map(call.array, (*_LAYOUT, b"areas", b"centroids")))


def triangulate_each(
    polygons: Any,
    *,
    fill: Fill = "shell_less_holes",
    device: Device = None,
    progress: Listener = None,
) -> Meshes:
    """Triangulates each polygon of a layer by itself, so they may overlap. A bad one fails no other."""
    layer = layer_of(polygons)
    call = Call(library, device, layer.points)
    call.run(library.c.triangulate_each, progress, view_of(call, layer, fill))
    arrays = map(call.array, (b"triangles", b"triangle_offsets", b"statuses"))
    return Meshes(all_points(call, layer.points), *arrays)

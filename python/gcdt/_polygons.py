"""Booleans, Voronoi cells and many polygons a call."""

import sys
from ctypes import byref
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._binding import Context, Device, Error, Indices, Reals, address, indices, number_of, reals
from ._library import PolygonArray, library
from ._mesh import Mesh, fetch_mesh


@dataclass(frozen=True, eq=False)
class MultiPolygons:
    """GeoArrow's layout: each array of offsets divides the one before it."""

    points: Reals
    ring_offsets: Indices
    polygon_offsets: Indices
    offsets: Indices

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def to_shapely(self) -> NDArray[np.object_]:
        """An array of Shapely's multipolygons."""
        import shapely

        offsets = (self.ring_offsets, self.polygon_offsets, self.offsets)
        return np.asarray(
            shapely.from_ragged_array(shapely.GeometryType.MULTIPOLYGON, self.points, offsets)
        )


@dataclass(frozen=True, eq=False)
class Overlay(MultiPolygons):
    """Multipolygon i lies in `groups[group_offsets[i] : group_offsets[i + 1]]`."""

    groups: Indices
    group_offsets: Indices


@dataclass(frozen=True, eq=False)
class Cells(MultiPolygons):
    """Multipolygon i is the cell of site i. It may be empty."""

    areas: Reals
    centroids: Reals


@dataclass(frozen=True, eq=False)
class Meshes(Mesh):
    offsets: Indices
    """Item i of the input has `triangles[offsets[i] : offsets[i + 1]]`."""
    statuses: NDArray[np.uint8]
    """By item, the greatest among its polygons: 0 good, 1 its edges cross, 2 it has no area,
    3 a coordinate is not finite, 4 it is over a limit. A polygon over 1 has no triangles."""


def _offsets(lengths: list[int]) -> Indices:
    return np.cumsum([0, *lengths], dtype=np.int32)


def _from_shapely(given: Any) -> MultiPolygons:
    shapely = sys.modules["shapely"]
    items = np.atleast_1d(np.asarray(given, object))
    parts, owners = shapely.get_parts(items, return_index=True)
    if np.any(shapely.get_type_id(parts) != shapely.GeometryType.POLYGON):
        raise Error("the geometries must be polygons or multipolygons")
    rings, polygons = shapely.get_rings(parts, return_index=True)
    points, ring_numbers = shapely.get_coordinates(rings, return_index=True)
    levels = ((ring_numbers, rings), (polygons, parts), (owners, items))
    return MultiPolygons(
        points, *(np.searchsorted(k, np.arange(len(of) + 1)).astype(np.int32) for k, of in levels)
    )


def _layer(given: Any) -> MultiPolygons:
    """From Shapely's or GeoPandas's objects, or from a list of polygons, which are lists of rings."""
    if not isinstance(given, MultiPolygons):
        given = getattr(given, "geometry", given)
        if hasattr(given, "geom_type") or any(hasattr(item, "geom_type") for item in given):
            given = _from_shapely(given)
        else:
            rings = [reals(ring, "a ring", 2) for polygon in given for ring in polygon]
            given = MultiPolygons(
                np.concatenate([np.empty((0, 2)), *rings]),
                _offsets([len(ring) for ring in rings]),
                _offsets([len(polygon) for polygon in given]),
                _offsets([1] * len(given)),
            )
    offsets = [
        indices(o, "offsets") for o in (given.ring_offsets, given.polygon_offsets, given.offsets)
    ]
    if (
        min(map(len, offsets)) == 0
        or np.any(np.diff(offsets[2]) < 0)
        or (offsets[2][0], offsets[2][-1]) != (0, len(offsets[1]) - 1)
    ):
        raise Error("the offsets must rise from 0 to the number of what they divide")
    return MultiPolygons(reals(given.points, "points", 2), *offsets)


def _view(layer: MultiPolygons, groups: Indices | None = None) -> Any:
    """The caller keeps the arrays alive."""
    return byref(
        PolygonArray(
            address(layer.points),
            len(layer.points),
            address(layer.ring_offsets),
            len(layer.ring_offsets) - 1,
            address(layer.polygon_offsets),
            len(layer.polygon_offsets) - 1,
            None,
            address(groups),
        )
    )


def _fetch_polygons(context: Context, counts: list[int]) -> tuple[Reals, Indices, Indices, Indices]:
    rings, polygons, items = (np.zeros(n + 1, np.int32) for n in counts[1:4])
    arrays = (np.empty((counts[0], 2)), rings, polygons, items)
    context.call("fetch_polygons", *arrays)
    return arrays


def overlay(
    a: Any,
    b: Any = (),
    operation: Literal["intersection", "union", "difference", "xor"] = "union",
    *,
    faces: bool = False,
    device: Device = None,
) -> Overlay:
    """A boolean of two layers of polygons, as one multipolygon, or none if nothing is left.

    A layer is `MultiPolygons`, Shapely's polygons, a GeoDataFrame, or a list of polygons, each a list
    of rings with the shell first. A union of one layer dissolves and repairs it. With `faces` the result
    has a polygon for each area with the same items over it, which count through `a` and on through `b`.
    """
    first, second = _layer(a), _layer(b)
    parts = np.concatenate([np.diff(first.offsets), np.diff(second.offsets)])
    owners = np.repeat(np.arange(len(parts), dtype=np.int32), parts)
    number = number_of(operation, ("intersection", "union", "difference", "xor"), "operation")
    context = library.context(device)
    counts = context.counts_of(
        "overlay",
        _view(first, owners if faces else None),
        number,
        _view(second, owners[first.offsets[-1] :] if faces else None),
        bool(faces),
    )
    groups, group_offsets = np.empty(counts[4], np.int32), np.zeros(counts[3] + 1, np.int32)
    context.call("fetch_groups", groups, group_offsets)
    return Overlay(*_fetch_polygons(context, counts), groups, group_offsets)


def voronoi(sites: ArrayLike, domain: Any = None, *, device: Device = None) -> Cells:
    """The cells of (n, 2) sites within a layer of polygons, or in their box widened by a tenth."""
    xy, layer = reals(sites, "sites", 2), None if domain is None else _layer(domain)
    context = library.context(device)
    counts = context.counts_of("voronoi", xy, len(xy), None if layer is None else _view(layer))
    areas, centroids = np.empty(len(xy)), np.empty((len(xy), 2))
    context.call("fetch_cells", areas, centroids)
    return Cells(*_fetch_polygons(context, counts), areas, centroids)


def triangulate_each(polygons: Any, *, device: Device = None) -> Meshes:
    """Triangulates each polygon of a layer by itself, so they may overlap. A bad one fails no other."""
    layer = _layer(polygons)
    context = library.context(device)
    mesh = fetch_mesh(context, layer.points, context.counts_of("triangulate_each", _view(layer)))
    starts, own = (
        np.zeros(len(layer.polygon_offsets), np.int32),
        np.empty(len(layer.polygon_offsets) - 1, np.uint8),
    )
    context.call("fetch_each", starts, own)
    parts = np.diff(layer.offsets)
    statuses = np.full(len(layer), 2, np.uint8)
    statuses[parts > 0] = np.maximum.reduceat(own, layer.offsets[:-1][parts > 0])
    return Meshes(*mesh, starts[layer.offsets], statuses)

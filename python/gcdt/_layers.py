"""Layers of polygons, from what users hold and for C."""

import sys
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _views
from ._arrays import Array, Error, Indices, indices, number_of, reals
from ._binding import Call
from ._library import Polygons

Fill = Literal["even_odd", "nonzero", "positive", "shell_less_holes"]


@dataclass(eq=False, repr=False)
class MultiPolygons:
    """GeoArrow's layout: each array of offsets divides the one before it."""

    points: Array
    ring_offsets: Array
    polygon_offsets: Array
    offsets: Array

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def to_shapely(self) -> NDArray[np.object_]:
        """An array of Shapely's multipolygons."""
        import shapely

        points, *offsets = self._on_host()
        kind = shapely.GeometryType.MULTIPOLYGON
        return np.asarray(shapely.from_ragged_array(kind, points, tuple(offsets)))

    def _on_host(self) -> list[np.ndarray]:
        arrays = (self.points, self.ring_offsets, self.polygon_offsets, self.offsets)
        return [_views.on_host(array) for array in arrays]

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self)} multipolygons, {len(self.points)} points>"

    def _repr_svg_(self) -> str | None:
        if len(self.points) > _views.MOST_POINTS:
            return None
        points, rings, polygons, items = self._on_host()
        return _views.svg(
            points,
            (
                ([range(*ends) for ends in pairwise(rings[first : end + 1])], _views.colour(k))
                for k, (first, end) in enumerate(pairwise(polygons[items]))
            ),
        )


def _offsets(lengths: list[int]) -> Indices:
    return np.cumsum([0, *lengths], dtype=np.int32)


def _even_offsets(count: int, length: int) -> Indices:
    if length == 0:
        return np.zeros(count + 1, np.int32)
    return np.arange(0, count * length + 1, length, np.int32)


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


def _shapely_in(given: Any) -> Any:
    """Its geometries, or None if it has none."""
    if "shapely" not in sys.modules or (isinstance(given, np.ndarray) and given.dtype != object):
        return None
    given = getattr(given, "geometry", given)
    if hasattr(given, "geom_type"):
        return given
    items = given if isinstance(given, list | tuple | np.ndarray) else ()
    return given if hasattr(next((g for g in items if g is not None), 0), "geom_type") else None


def points_or_layer(given: Any) -> Any:
    """Shapely's polygons become `MultiPolygons`, and its points an array. The rest stays."""
    geometries = _shapely_in(given)
    if geometries is None:
        return given
    shapely, items = sys.modules["shapely"], np.atleast_1d(np.asarray(geometries, object))
    if np.any(shapely.get_dimensions(items) > 0):
        return _from_shapely(items)
    if np.any(shapely.get_num_coordinates(items) == 0):
        raise Error("a point is missing or empty")
    return shapely.get_coordinates(items)


def layer_of(given: Any) -> MultiPolygons:
    """From Shapely's or GeoPandas's objects, or from a list of polygons, which are lists of rings."""
    if isinstance(given, MultiPolygons):
        return given
    if (geometries := _shapely_in(given)) is not None:
        return _from_shapely(geometries)
    if isinstance(given, np.ndarray) and given.ndim == 4:
        polygons, rings, points = given.shape[:3]
        return MultiPolygons(
            reals(given, "the polygons", rings, points, 2).reshape(-1, 2),
            _even_offsets(polygons * rings, points),
            _even_offsets(polygons, rings),
            _even_offsets(polygons, 1),
        )
    all_rings = [reals(ring, "a ring", 2) for polygon in given for ring in polygon]
    return MultiPolygons(
        np.concatenate([np.empty((0, 2)), *all_rings]),
        _offsets([len(ring) for ring in all_rings]),
        _offsets([len(polygon) for polygon in given]),
        _even_offsets(len(given), 1),
    )


def view_of(call: Call, layer: MultiPolygons, fill: Fill, groups: Any = None) -> int:
    """The address of a gcdt_polygons."""
    points = call.reals(layer.points, "points", 2)
    rings, ring_ends = call.indices(layer.ring_offsets, "ring_offsets")
    polygons, polygon_ends = call.indices(layer.polygon_offsets, "polygon_offsets")
    items, item_ends = call.indices(layer.offsets, "offsets")
    if not (ring_ends and polygon_ends and item_ends):
        raise Error("an array of offsets has one number at least")
    view = Polygons(
        *points, rings, ring_ends - 1, polygons, polygon_ends - 1, None, None, items, item_ends - 1
    )
    if fill != "shell_less_holes":
        rule = number_of(fill, ("even_odd", "nonzero", "positive", "shell_less_holes"), "fill")
        view.fills = call.keep(np.full(view.polygon_count, rule, np.uint8))[0]
    if groups is not None:
        view.groups, length = call.keep(indices(_views.on_host(groups), "groups"))
        if length != view.item_count:
            raise Error(f"there are {length} groups for {view.item_count} items")
    return call.address_of(view)

"""Exact constrained Delaunay triangulation, polygon booleans and Voronoi cells, on the GPU."""

import importlib
from typing import TYPE_CHECKING, Any

from . import triangle
from ._arrays import Error
from ._binding import Progress
from ._layers import MultiPolygons
from ._library import library as _c
from ._mesh import Located, Mesh, triangulate
from ._polygons import Cells, Meshes, Overlay, overlay, triangulate_each, voronoi

if TYPE_CHECKING:
    from ._delaunay import Delaunay

configure, statistics = _c.configure, _c.statistics

__all__ = [
    "Cells",
    "Delaunay",
    "Error",
    "Located",
    "Mesh",
    "Meshes",
    "MultiPolygons",
    "Overlay",
    "Progress",
    "configure",
    "overlay",
    "statistics",
    "triangle",
    "triangulate",
    "triangulate_each",
    "voronoi",
]


def __getattr__(name: str) -> Any:
    if name == "Delaunay":  # only now, since it imports SciPy if that is installed
        return importlib.import_module("._delaunay", __name__).Delaunay
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""Exact constrained Delaunay triangulation, polygon booleans and Voronoi cells, on the GPU."""

from ._binding import Error
from ._mesh import Mesh, triangulate
from ._polygons import Cells, Meshes, MultiPolygons, Overlay, overlay, triangulate_each, voronoi

__all__ = [
    "Cells",
    "Error",
    "Mesh",
    "Meshes",
    "MultiPolygons",
    "Overlay",
    "overlay",
    "triangulate",
    "triangulate_each",
    "voronoi",
]

"""In place of scipy.spatial.Delaunay, in the plane."""

import importlib
import importlib.util
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import Error, Indices, Reals, reals
from ._binding import Device
from ._mesh import triangulate

# SciPy's interpolators take a triangulation only if it is of their class.
_Base: Any = object
if importlib.util.find_spec("scipy") is not None:
    _Base = importlib.import_module("scipy.spatial").Delaunay


class Delaunay(_Base):
    """It has the attributes of SciPy's class. Qhull's options are ignored: the result is exact."""

    ndim, furthest_site, paraboloid_scale, paraboloid_shift = 2, False, 1.0, 0.0

    def __init__(
        self,
        points: ArrayLike,
        furthest_site: bool = False,
        incremental: bool = False,
        qhull_options: str | None = None,
        *,
        device: Device = None,
    ) -> None:
        if furthest_site:
            raise Error("there is no furthest-site triangulation")
        own = reals(points, "points", 2).copy()
        mesh = triangulate(own, also=("neighbours", "duplicates"), device=device)
        if len(mesh.triangles) == 0:
            raise Error("there are no three points that are not on one line")
        self.__dict__.clear()
        self._mesh, self._device, self._is_open = mesh, device, incremental
        self.simplices, self.neighbors = mesh.triangles, mesh.neighbours
        self.npoints, self.nsimplex = len(own), len(mesh.triangles)

    @property
    def points(self) -> Reals:
        return self._mesh.points

    def add_points(self, points: ArrayLike, restart: bool = False) -> None:
        """Triangulates all points again."""
        if not self._is_open:
            raise RuntimeError("incremental mode not enabled or already closed")
        joined = np.vstack([self.points, reals(points, "points", 2)])
        Delaunay.__init__(self, joined, incremental=True, device=self._device)

    def close(self) -> None:
        self._is_open = False

    def find_simplex(
        self, xi: ArrayLike, bruteforce: bool = False, tol: float | None = None
    ) -> Any:
        """The simplex that holds each point, edges included, or -1. It is exact, with no `tol`."""
        queries = np.asarray(xi)
        if queries.shape[-1:] != (2,):
            raise Error(f"xi must have the shape (..., 2), not {queries.shape}")
        rows = reals(queries.reshape(-1, 2), "xi", 2)
        is_finite = np.isfinite(rows[:, 0]) & np.isfinite(rows[:, 1])
        found = self._mesh.locate(
            rows if is_finite.all() else np.nan_to_num(rows, posinf=0, neginf=0)
        )
        found.triangles[~is_finite] = -1
        return found.triangles.reshape(queries.shape[:-1])

    @cached_property
    def min_bound(self) -> Reals:
        return self.points.min(axis=0)

    @cached_property
    def max_bound(self) -> Reals:
        return self.points.max(axis=0)

    @cached_property
    def good(self) -> Indices:
        return np.ones(self.nsimplex, np.int32)

    @cached_property
    def convex_hull(self) -> Indices:
        t, k = np.nonzero(self.neighbors < 0)
        return np.column_stack([self.simplices[t, (k + 1) % 3], self.simplices[t, (k + 2) % 3]])

    @cached_property
    def transform(self) -> Reals:
        """`transform[t, :2] @ (x - transform[t, 2])` are the first two barycentric coordinates."""
        a, b, c = self.points[self.simplices.T]
        (ax, ay), (bx, by) = (a - c).T, (b - c).T
        with np.errstate(all="ignore"):
            inverse = np.column_stack([by, -bx, -ay, ax]) / (ax * by - ay * bx)[:, None]
        rows = np.hstack([inverse, c]).reshape(-1, 3, 2)
        rows[~np.isfinite(inverse).all(axis=1)] = np.nan
        return rows

    @cached_property
    def equations(self) -> Reals:
        """The planes of the simplices on the paraboloid, with normals that point down."""
        a, b, c = self.lift_points(self.points)[self.simplices.T]
        normals = np.cross(c - a, b - a)
        with np.errstate(all="ignore"):
            normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        return np.column_stack([normals, -(normals * a).sum(axis=1)])

    def lift_points(self, x: ArrayLike) -> Reals:
        flat = np.asarray(x, np.float64)
        return np.concatenate([flat, (flat**2).sum(axis=-1, keepdims=True)], axis=-1)

    def plane_distance(self, xi: ArrayLike) -> Reals:
        return self.lift_points(xi) @ self.equations[:, :3].T + self.equations[:, 3]

    @cached_property
    def vertex_to_simplex(self) -> Indices:
        simplex = np.empty(self.npoints, np.int32)
        simplex[self.simplices[::-1]] = np.arange(self.nsimplex)[::-1, None]
        simplex[self._mesh.duplicates[:, 0]] = simplex[self._mesh.duplicates[:, 1]]
        return simplex

    @cached_property
    def coplanar(self) -> Indices:
        """The points that repeat an earlier one: rows of the point, a simplex and the earlier one."""
        point, first = self._mesh.duplicates.T
        return np.column_stack([point, self.vertex_to_simplex[first], first])

    @cached_property
    def vertex_neighbor_vertices(self) -> tuple[Indices, Indices]:
        tails = np.concatenate([self.simplices.ravel(), self.convex_hull[:, 1]])
        heads = np.concatenate([self.simplices[:, [1, 2, 0]].ravel(), self.convex_hull[:, 0]])
        starts = np.cumsum(np.bincount(tails + 1, minlength=self.npoints + 1), dtype=np.int32)
        return starts, heads[np.argsort(tails, kind="stable")]

    def _repr_svg_(self) -> str | None:
        return self._mesh._repr_svg_()

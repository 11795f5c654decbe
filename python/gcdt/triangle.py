"""In place of the `triangle` package: `from gcdt import triangle`."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _mesh
from ._arrays import Error, Indices, Reals, indices, reals

__all__ = ["convex_hull", "delaunay", "triangulate", "voronoi"]

Arrays = dict[str, np.ndarray]
_SWITCH = re.compile(r"([qaS])([\d.]+(?:e[-+]?\d+)?)|o2|[^-\s]")
_KNOWN = {*"prqacDYSAnejBOPNE", "o2", *"XiFlsCzQVIv"}  # the last group changes nothing here


def _read_switches(opts: str) -> tuple[list[str], dict[str, Any]]:
    """Those without a number, and the arguments that all come to."""
    letters, numbers = [], {}
    for match in _SWITCH.finditer(opts):
        if match[1]:
            numbers[match[1]] = float(match[2])
        elif match[0] in _KNOWN:
            letters.append(match[0])
        else:
            raise Error(f"unknown switch {match[0]!r} in {opts!r}")
    if numbers.get("a") == 0:
        raise Error(f"the greatest area must be positive, and is 0 in {opts!r}")
    return letters, {
        "min_angle": numbers.get("q", 20 if "q" in letters else 0),
        "max_area": numbers.get("a", 0),
        "conforming": "D" in letters,
        "split": ("all", "interior", "none")[min(letters.count("Y"), 2)],
        "max_steiner_points": numbers.get("S", 0 if "S" in letters else None),
    }


def _table(tri: Mapping[str, Any], key: str, rows: int, of: str) -> Reals | None:
    """One row for each of something, or None if it is missing or empty."""
    values = tri.get(key)
    if values is None or np.size(values) == 0:
        return None
    if len(values) != rows:
        raise Error(f"{key} has {len(values)} rows for {rows} {of}")
    return reals(np.ravel(values), key).reshape(rows, -1)


def _markers(tri: Mapping[str, Any], key: str, rows: int, of: str) -> Indices:
    table = _table(tri, key, rows, of)
    return np.zeros(rows, np.int32) if table is None else table[:, 0].astype(np.int32)


class _OldMesh:
    """For the switch r. Triangles with the same attributes form one polygon."""

    def __init__(self, tri: Mapping[str, Any], point_count: int) -> None:
        if "triangles" not in tri:
            raise Error("the switch r needs triangles")
        self.triangles = indices(np.asarray(tri["triangles"])[..., :3], "triangles", 3)
        if self.triangles.size == 0 or self.triangles.max() >= point_count:
            raise Error("there are no triangles, or one names a vertex that is not there")
        self.attributes = _table(tri, "triangle_attributes", len(self.triangles), "triangles")
        polygons = np.zeros(len(self.triangles), np.int32)
        if self.attributes is not None:
            self.attributes, polygons = np.unique(self.attributes, axis=0, return_inverse=True)
        ends = np.sort(self.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1)
        sides = np.column_stack([ends, polygons.ravel().repeat(3)])
        sides = sides[np.lexsort(sides.T)]
        differs = np.concatenate([[True], (sides[1:] != sides[:-1]).any(axis=1), [True]])
        borders = sides[differs[:-1] & differs[1:]]
        self.borders, self.polygons = borders[:, :2], borders[:, 2]


class _Job:
    def __init__(self, tri: Mapping[str, Any], opts: str) -> None:
        self.tri, (self.letters, self.arguments) = tri, _read_switches(opts)
        if "vertices" not in tri:
            raise Error("the input has no vertices")
        self.points = reals(tri["vertices"], "vertices", 2)
        if len(self.points) < 3:
            raise Error("the input must have at least three vertices")
        self.segments = indices(self.given("segments"), "segments", 2)
        self.own_segments = len(self.segments)
        self.holes = reals(self.given("holes"), "holes", 2)
        self.regions = reals(self.given("regions"), "regions", 4)
        self.attributes = _table(tri, "vertex_attributes", len(self.points), "vertices")
        self.old = _OldMesh(tri, len(self.points)) if self.has("r") else None

    def has(self, *switches: str) -> bool:
        return any(switch in self.letters for switch in switches)

    def given(self, key: str) -> Any:
        values = self.tri.get(key) if self.has("p") else None
        return () if values is None else values

    def mesh(self) -> _mesh.Mesh:
        also: list[_mesh.Extra] = ["edges"]
        if self.has("n"):
            also.append("neighbours")
        if self.has("o2"):
            also.append("triangle_edges")
        if self.attributes is not None:
            also += ["crossing_segments", "crossing_parameters", "blend_points", "blend_weights"]
        if self.old is not None:
            return self._refined(self.old, also)
        return _mesh.triangulate(
            self.points,
            self.segments,
            holes=None if self.has("O") else self.holes,
            regions=self.regions[:, :2],
            region_areas=self.regions[:, 3] if self.has("a") else None,
            domain="enclosed" if self.has("p") and not self.has("c") else "hull",
            also=also,
            **self.arguments,
        )

    def _refined(self, old: _OldMesh, also: list[_mesh.Extra]) -> _mesh.Mesh:
        """Vertices at no corner, such as the middle nodes of o2, are moved out of the way."""
        self.segments = np.vstack([self.segments, old.borders])
        is_used = np.zeros(len(self.points), bool)
        is_used[old.triangles] = is_used[self.segments.ravel()] = True
        away = 2 * np.abs(self.points).max() + 1
        bounds = _table(self.tri, "triangle_max_area", len(old.triangles), "triangles")
        has_areas = bounds is not None and self.has("a")
        mesh = _mesh.triangulate(
            np.where(is_used[:, None], self.points, away),
            self.segments,
            domain="even_odd",
            polygons=np.concatenate([np.full(self.own_segments, -1), old.polygons]),
            areas=(self.points, old.triangles, np.ravel(bounds)) if has_areas else None,
            also=also,
            **self.arguments,
        )
        mesh.points[: len(self.points)] = self.points
        return mesh

    def vertex_attributes(self, mesh: _mesh.Mesh, given: Reals) -> Reals:
        a, b = given[self.segments[mesh.crossing_segments].T]
        t = mesh.crossing_parameters[:, None]
        known = np.vstack([given, (1 - t) * a + t * b])
        return np.vstack([known, (known[mesh.blend_points] * mesh.blend_weights[..., None]).sum(1)])

    def triangle_attributes(self, mesh: _mesh.Mesh) -> Reals | None:
        if self.old is not None:
            return None if self.old.attributes is None else self.old.attributes[mesh.regions - 1]
        if not (self.has("A") and self.has("p")):
            return None
        regions = mesh.regions if len(self.regions) else np.zeros(len(mesh.triangles), int)
        return np.concatenate([[0], self.regions[:, 2]])[regions, None]

    def markers(self, mesh: _mesh.Mesh) -> tuple[Indices, Indices]:
        """A vertex or an edge has its own, else that of a segment along it, else 1 on a boundary."""
        of_edges = (mesh.edges[:, 3] < 0).astype(np.int32)
        of_points = np.zeros(len(mesh.points), np.int32)
        of_points[mesh.edges[np.flatnonzero(of_edges), :2]] = 1
        if self.own_segments > 0:
            of_segments = np.zeros(len(self.segments) + 1, np.int32)
            own = _markers(self.tri, "segment_markers", self.own_segments, "segments")
            of_segments[: len(own)] = own
            marked = np.flatnonzero(of_segments[mesh.edges[:, 4]])
            marked = marked[np.argsort(-mesh.edges[marked, 4])]  # the first segment is written last
            of_edges[marked] = of_segments[mesh.edges[marked, 4]]
            of_points[mesh.edges[marked, :2]] = of_edges[marked, None]
        if "vertex_markers" in self.tri:
            own = _markers(self.tri, "vertex_markers", len(self.points), "vertices")
            of_points[np.flatnonzero(own)] = own[own != 0]
        return of_points, of_edges

    def result(self) -> Arrays:
        mesh = self.mesh()
        of_points, of_edges = self.markers(mesh)
        ends = mesh.edges[:, :2]
        out = {"vertices": mesh.points.copy(), "vertex_markers": of_points[:, None]}
        if self.attributes is not None:
            out["vertex_attributes"] = self.vertex_attributes(mesh, self.attributes)
        out["triangles"] = mesh.triangles
        if self.has("o2"):
            out["triangles"] = np.hstack([mesh.triangles, mesh.triangle_edges + len(mesh.points)])
            out["vertex_markers"] = np.concatenate([of_points, of_edges])[:, None]
            for key in {"vertices", "vertex_attributes"} & out.keys():
                out[key] = np.vstack([out[key], (out[key][ends] / 2).sum(axis=1)])
        if (attributes := self.triangle_attributes(mesh)) is not None:
            out["triangle_attributes"] = attributes
        if self.has("n"):
            out["neighbors"] = mesh.neighbours
        if self.has("p", "c") and not self.has("P"):
            along = mesh.edges[:, 4]
            kept = np.flatnonzero(
                (along >= 0) & (along < self.own_segments) | (mesh.edges[:, 3] < 0)
            )
            kept = kept[np.argsort(along[kept].astype(np.uint32), kind="stable")]
            out["segments"], out["segment_markers"] = ends[kept], of_edges[kept, None]
        out["holes"], out["regions"] = self.holes, self.regions
        if self.has("e"):
            out["edges"], out["edge_markers"] = ends.copy(), of_edges[:, None]
        return out


def _drop_unused_vertices(out: Arrays) -> None:
    is_used = np.zeros(len(out["vertices"]), bool)
    is_used[out["triangles"]] = True
    number = np.cumsum(is_used, dtype=np.int32) - 1
    for key in out.keys() & {"vertices", "vertex_attributes", "vertex_markers"}:
        out[key] = out[key][is_used]
    for key in out.keys() & {"triangles", "segments", "edges"}:
        out[key] = number[out[key]]


def triangulate(tri: Mapping[str, Any], opts: str = "") -> Arrays:
    """Takes and gives the dictionaries of the `triangle` package, with Triangle's switches."""
    job = _Job(tri, opts)
    out = job.result()
    if job.has("j"):
        _drop_unused_vertices(out)
    unwanted = {"B": "markers", "N": "vert", "E": "triangle"}
    words = [word for switch, word in unwanted.items() if job.has(switch)]
    return {k: v for k, v in out.items() if v.size > 0 and not any(word in k for word in words)}


def delaunay(pts: ArrayLike) -> Indices:
    return _mesh.triangulate(reals(pts, "pts", 2)).triangles


def convex_hull(pts: ArrayLike) -> Indices:
    edges = _mesh.triangulate(reals(pts, "pts", 2), also="edges").edges
    return edges[edges[:, 3] < 0, :2]


def voronoi(pts: ArrayLike) -> tuple[Reals, Indices, Indices, Reals]:
    """The diagram's points and edges, and the origins and directions of its rays."""
    mesh = _mesh.triangulate(reals(pts, "pts", 2), also=("edges", "circumcentres"))
    rays = mesh.edges[mesh.edges[:, 3] < 0]
    along = mesh.points[rays[:, 1]] - mesh.points[rays[:, 0]]
    inner = mesh.edges[mesh.edges[:, 3] >= 0, 2:4]
    return mesh.circumcentres, inner, rays[:, 2], along[:, ::-1] * [1, -1]

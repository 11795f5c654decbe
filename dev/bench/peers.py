"""Runs the benchmarks' Python peers as black boxes, with their default settings.

    peers.py TOOL                              fails if the tool is not installed
    peers.py triangle|cupy|qhull|find_simplex FILE   prints a count and the milliseconds
    peers.py geos_boolean|manifold3d|mapbox_earcut|geos_voronoi|qhull_voronoi|triangle_voronoi FILE
                                               the same, for the polygons or points of overlay.h
    peers.py pydelatin FILE                    the same; SETTING= is its greatest error, and
                                               for triangle perhaps ANGLE,AREA
    peers.py coacd|vhacdx|cuacd SETTING [MESH HULLS]...

bench.h and acd.h describe the files.
"""

import functools
import importlib
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Array = Any
Hulls = list[tuple[Array, Array]]
MODULES = {
    "cupy": "cupyx.scipy.spatial",
    "qhull": "scipy.spatial",
    "qhull_voronoi": "scipy.spatial",
    "find_simplex": "scipy.spatial",
    "geos_boolean": "shapely",
    "geos_voronoi": "shapely",
    "triangle_voronoi": "triangle",
}


def read_record(path: str, width: int) -> tuple[Array, Array]:
    with open(path, "rb") as file:
        counts = np.fromfile(file, np.uint64, 2)
        points = np.fromfile(file, np.float64, int(counts[0]) * width)
        indices = np.fromfile(file, np.int32, int(counts[1]) * width)
    return points.reshape(-1, width), indices.reshape(-1, width)


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    result = work()
    return result, time.perf_counter() - start


def time_triangle(tool: Any, path: str) -> tuple[int, float]:
    points, segments = read_record(path, 2)
    drawing = {"vertices": points, "segments": segments} if len(segments) else {"vertices": points}
    angle, area = map(float, os.environ.get("SETTING", "0,0").split(","))
    switches = "pc" * bool(len(segments)) + f"q{angle}" * bool(angle) + f"a{area:.20f}" * bool(area)
    return timed(lambda: len(tool.triangulate(drawing, switches)["triangles"]))


def time_pydelatin(tool: Any, path: str) -> tuple[int, float]:
    heights = read_record(path, 1)[0].astype(np.float32)
    grid = heights.reshape(round(len(heights) ** 0.5), -1)
    return timed(lambda: len(tool.Delatin(grid, max_error=float(os.environ["SETTING"])).triangles))


def time_cupy(tool: Any, path: str) -> tuple[int, float]:
    cupy = importlib.import_module("cupy")
    points = cupy.asarray(read_record(path, 2)[0])

    def run() -> int:
        count = len(tool.Delaunay(points).simplices)
        cupy.cuda.Device().synchronize()
        return count

    first = timed(run)  # also loads the kernels, which matters only if it is quick
    if first[1] > 2:
        return first
    return sorted((timed(run) for _ in range(3)), key=lambda r: r[1])[1]


def time_qhull(tool: Any, path: str) -> tuple[int, float]:
    points, sets = read_record(path, 3)
    return timed(lambda: len([tool.ConvexHull(points[first:end]) for first, end, _ in sets]))


def time_find_simplex(tool: Any, path: str) -> tuple[int, float]:
    """SciPy walks on from the last query, so they are sorted first, which counts as its time."""
    points = read_record(path, 2)[0]
    mesh = tool.Delaunay(points)
    queries = 0.7 * points + 0.3 * np.random.default_rng(1).permutation(points)
    mesh.find_simplex(queries[:1])  # builds its tables

    def run() -> int:
        order = np.lexsort((queries[:, 0], np.floor(queries[:, 1] * len(points) ** 0.5)))
        return len(mesh.find_simplex(queries[order]))

    return timed(run)


def read_layers(path: str) -> list[Array]:
    """One or two layers of polygons, each with one ring and as many points as the others."""
    points, rings = read_record(path, 2)
    polygons = points.reshape(len(rings), -1, 2)
    return [polygons[rings[:, 1] == layer] for layer in np.unique(rings[:, 1])]


def time_geos_boolean(tool: Any, path: str) -> tuple[int, float]:
    layers = [tool.polygons(layer) for layer in read_layers(path)]
    if len(layers) == 1:
        return timed(lambda: tool.get_num_geometries(tool.union_all(layers[0])))
    a, b = map(tool.multipolygons, layers)
    return timed(lambda: tool.get_num_geometries(tool.symmetric_difference(a, b)))


def time_manifold3d(tool: Any, path: str) -> tuple[int, float]:
    """It has no xor, but the even-odd rule gives that of two layers without overlaps."""
    layers = read_layers(path)
    rings = [ring for layer in layers for ring in layer]
    fill = tool.CrossSection if len(layers) == 1 else tool.CrossSection.even_odd
    return timed(lambda: fill(rings).num_contour())


def time_mapbox_earcut(tool: Any, path: str) -> tuple[int, float]:
    """The time of as many calls on one triangle is taken off, which leaves Python's share out."""
    points, rings = read_record(path, 2)
    polygons, first = [], 0
    for ends in np.split(rings[:, 0], np.flatnonzero(rings[:, 1])[1:]):
        polygons.append((points[first : ends[-1]], (ends - first).astype(np.uint32)))
        first = ends[-1]

    def run(jobs: list[tuple[Array, Array]]) -> tuple[int, float]:
        return timed(lambda: sum(len(tool.triangulate_float64(*job)) for job in jobs) // 3)

    count, seconds = run(polygons)
    return count, seconds - run([(points[:3], np.array([3], np.uint32))] * len(polygons))[1]


def time_geos_voronoi(tool: Any, path: str) -> tuple[int, float]:
    sites = tool.multipoints(read_record(path, 2)[0])
    return timed(lambda: tool.get_num_geometries(tool.voronoi_polygons(sites)))


def time_qhull_voronoi(tool: Any, path: str) -> tuple[int, float]:
    points = read_record(path, 2)[0]
    return timed(lambda: len(tool.Voronoi(points).point_region))


def time_triangle_voronoi(tool: Any, path: str) -> tuple[int, float]:
    """It gives edges, and neither cells nor clipping."""
    points = read_record(path, 2)[0]
    return len(points), timed(lambda: tool.voronoi(points))[1]


def run_coacd(tool: Any, points: Array, faces: Array, setting: float) -> Hulls:
    return tool.run_coacd(tool.Mesh(points, faces), threshold=setting)


def run_vhacdx(tool: Any, points: Array, faces: Array, setting: float) -> Hulls:
    cells = np.column_stack((np.full(len(faces), 3), faces)).astype(np.uint32).ravel()
    return tool.compute_vhacd(points, cells, maxConvexHulls=int(setting))


@functools.cache
def context_of(tool: Any) -> Any:
    return tool.Context()


def run_cuacd(tool: Any, points: Array, faces: Array, setting: float) -> Hulls:
    """The steps of the package's command line."""
    context = context_of(tool)
    mesh = points.astype(np.float32), faces.astype(np.int32)
    if context.check_mesh(*mesh)["needs_remesh"]:
        mesh = context.preprocess(*mesh)
    parts = context.lookahead_decompose(
        *mesh, threshold=setting, decompose_components=True, merge_hulls=True
    )
    return [part[2:] for part in parts]


def decompose(name: str, tool: Any, setting: float, mesh_path: str, hulls_path: str) -> None:
    Path(hulls_path).touch()  # stays empty if the tool crashes
    points, faces = read_record(mesh_path, 3)
    points, welded = np.unique(points, axis=0, return_inverse=True)
    runner = {"coacd": run_coacd, "vhacdx": run_vhacdx, "cuacd": run_cuacd}[name]
    run = functools.partial(runner, tool, points, welded.ravel()[faces], setting)
    signal.alarm(15 if name == "cuacd" else 600)  # ends the process if the tool hangs
    if name == "cuacd" and context_of.cache_info().currsize == 0:
        run()  # warms the context
    hulls, seconds = timed(run)
    with open(hulls_path, "wb") as file:
        file.write(np.float64(seconds).tobytes())
        for corners, triangles in hulls:
            file.write(np.array([len(corners), len(triangles)], np.uint64).tobytes())
            file.write(np.asarray(corners, np.float64).tobytes())
            file.write(np.asarray(triangles, np.uint32).tobytes())


def main(name: str, *words: str) -> None:
    tool = importlib.import_module(MODULES.get(name, name))
    if name == "cuacd" and not hasattr(tool, "Context"):
        sys.exit("this is our own cuacd; give PAPER_PYTHON= an environment with the paper's")
    if name == "cupy" and not words:  # compiles its kernels once, outside any time limit
        tool.Delaunay(importlib.import_module("cupy").random.rand(100_000, 2))
    if len(words) == 1:
        timer = globals()[f"time_{name}"]
        count, seconds = timer(tool, words[0])
        print(count, 1000 * seconds)
    for mesh_path, hulls_path in zip(words[1::2], words[2::2], strict=True):
        decompose(name, tool, float(words[0]), mesh_path, hulls_path)


if __name__ == "__main__":
    main(*sys.argv[1:])

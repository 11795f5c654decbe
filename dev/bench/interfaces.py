"""Times each feature through the program, C and Python, with their defaults, beside a peer.

    interfaces.py BUILD_DIRECTORY SIZE... [GEOJSON|MESH...]

It needs the package installed. The peers are triangle, SciPy, Shapely, mapbox_earcut, pydelatin and
CoACD, where they are there. Arrays are on the host. C's time is that of the library's calls that
one Python call makes, made again into the same arrays. The program's is from start to output.
The peers of one size run side by side, on a core each, and a dash is no result in time.
"""

import importlib
import importlib.util
import multiprocessing
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import cuacd
import gcdt
import numpy as np

Work = Callable[[], Any]
PEER_SECONDS, MOST_IN_FILES = 30, 1_000_000  # beyond that, only plain points come from files


@dataclass
class Job:
    name: str
    own: Work
    peer_name: str
    peer: Callable[[Any], Work]  # from its module
    command: Callable[[Path], list[Any]] | None = None  # writes the input into a folder


def median_ms(work: Work) -> float:
    """Of three runs at least, and of a fifth of a second."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.2:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def c_calls_of(work: Work, library: Any) -> Work:
    calls, alive = [], []

    def record(function: Any, *arguments: Any) -> Any:
        calls.append((function, arguments))
        alive.append(dict(sys._getframe(1).f_locals))
        return function(*arguments)

    recorders: Any = {name: partial(record, function) for name, function in vars(library.c).items()}
    with mock.patch.multiple(library.c, **recorders):
        alive.append(work())
    return lambda: (alive, [function(*arguments) for function, arguments in calls])


def peers_ms(jobs: list[Job]) -> list[float]:
    fork = multiprocessing.get_context("fork")
    ms = fork.Array("d", len(jobs))

    def run(k: int, job: Job) -> None:
        if importlib.util.find_spec(job.peer_name.partition(".")[0]) is None:
            return
        work, start = job.peer(importlib.import_module(job.peer_name)), time.perf_counter()
        work()
        first = 1000 * (time.perf_counter() - start)
        ms[k] = first if first > 500 else median_ms(work)

    children = [fork.Process(target=run, args=pair) for pair in enumerate(jobs)]
    end = time.perf_counter() + PEER_SECONDS
    for child in children:
        child.start()
    for child in children:
        child.join(max(end - time.perf_counter(), 0))
        child.kill()
    return list(ms[:])


def scan(points: np.ndarray) -> Callable[[Path], list[Any]]:
    """As LAS 1.2, with a height for each."""

    def write(folder: Path) -> list[Any]:
        records = np.zeros((len(points), 5), "<i4")
        records[:, :2], records[:, 2] = points * 1e9, points.sum(axis=1) * 1e8
        header = struct.pack(
            "<4s20xBB68xHIIBHI20x3d72x", b"LASF", 1, 2, 227, 227, 0, 0, 20, len(points), *[1e-6] * 3
        )
        (folder / "in.las").write_bytes(header + records.tobytes())
        return ["gcdt", folder / "in.las", "-o", folder / "out.ply"]

    return write


def table(points: np.ndarray, *options: str) -> Callable[[Path], list[Any]]:
    def write(folder: Path) -> list[Any]:
        header = ",".join("xyz"[: points.shape[1]])
        row = ",".join(["%.9f"] * points.shape[1]) + "\n"
        (folder / "in.csv").write_text(
            f"{header}\n" + row * len(points) % tuple(points.ravel().tolist())
        )
        output = "out.wkt" if "--voronoi" in options else "out.ply"
        return ["gcdt", folder / "in.csv", *options, "-o", folder / output]

    return write


def drawing(rings: np.ndarray, *options: str) -> Callable[[Path], list[Any]]:
    def write(folder: Path) -> list[Any]:
        closed = np.concatenate([rings, rings[:, :1]], axis=1).tolist()
        rows = (f"POLYGON (({', '.join(f'{x} {y}' for x, y in ring)}))\n" for ring in closed)
        (folder / "in.wkt").write_text("".join(rows))
        output = "out.wkt" if "--op" in options else "out.ply"
        return ["gcdt", folder / "in.wkt", *options, "-o", folder / output]

    return write


def stars(random: np.random.Generator, count: int, corners: int) -> np.ndarray:
    """Each has its own waves, and they overlap a few others."""
    turns = np.linspace(0, 2 * np.pi, corners, endpoint=False)
    waves: Any = sum(
        np.sin(k * turns + 7 * random.random((count, 1))) / k for k in (3, 7, 19, 83, 701)
    )
    outlines = (1 + waves)[..., None] * np.column_stack([np.cos(turns), np.sin(turns)])
    return outlines + random.random((count, 1, 2)) * 2 * count**0.5


def generated_jobs(size: int) -> Iterator[Job]:
    random = np.random.default_rng(size)
    points, [ring], small = (
        random.random((size, 2)),
        stars(random, 1, size),
        stars(random, size // 16, 16),
    )
    sides = np.column_stack([np.arange(size), np.roll(np.arange(size), -1)]).astype(np.int32)
    cloud, outline = {"vertices": points}, {"vertices": ring, "segments": sides}
    yield Job(
        "points",
        partial(gcdt.triangulate, points),
        "triangle",
        lambda t: partial(t.triangulate, cloud),
        table(points),
    )
    yield Job(
        "points from LAS",
        partial(gcdt.triangulate, points),
        "scipy.spatial",
        lambda s: partial(s.Delaunay, points),
        scan(points),
    )
    yield Job(
        "a polygon",
        partial(gcdt.triangulate, ring, sides, domain="enclosed"),
        "triangle",
        lambda t: partial(t.triangulate, outline, "p"),
        drawing(ring[None]),
    )
    yield Job(
        "30 degrees",
        partial(gcdt.triangulate, points, min_angle=30),
        "triangle",
        lambda t: partial(t.triangulate, cloud, "q30"),
        table(points, "--min-angle", "30"),
    )
    yield Job(
        "cells",
        partial(gcdt.voronoi, points),
        "triangle",
        lambda t: partial(t.voronoi, points),
        table(points, "--voronoi"),
    )
    yield Job(
        "union",
        partial(gcdt.overlay, small[:, None]),
        "shapely",
        lambda s: partial(s.union_all, s.polygons(small)),
        drawing(small, "--op", "union"),
    )
    ends = np.array([16], np.uint32)
    yield Job(
        "each polygon",
        partial(gcdt.triangulate_each, small[:, None]),
        "mapbox_earcut",
        lambda e: lambda: [e.triangulate_float64(one, ends) for one in small],
        drawing(small, "--separate"),
    )
    cells = np.indices((round(size**0.5),) * 2).reshape(2, -1).T.astype(float, order="C")
    heights = (100 * np.sin(cells * 9 / size**0.5).prod(axis=1) + random.random(len(cells))).astype(
        "f4"
    )
    yield Job(
        "terrain",
        partial(gcdt.triangulate, cells, heights=heights.astype(float), max_error=1),
        "pydelatin",
        lambda d: partial(d.Delatin, heights.reshape(round(size**0.5), -1), max_error=1),
        table(np.column_stack([cells, heights]), "--max-error", "1"),
    )
    queries = random.random((size, 2))
    yield Job(
        "locate",
        partial(gcdt.triangulate(points).locate, queries),
        "scipy.spatial",
        lambda s: partial(s.Delaunay(points).find_simplex, queries),
    )


def jobs_of_file(path: Path) -> Iterator[Job]:
    if path.suffix == ".geojson":
        shapely = importlib.import_module("shapely")
        items = shapely.make_valid(
            shapely.get_parts(shapely.from_geojson(path.read_text())),
            method="structure",
            keep_collapsed=False,
        )
        yield Job(
            path.name,
            partial(gcdt.overlay, items),
            "shapely",
            lambda s: partial(s.union_all, items),
            lambda folder: ["gcdt", path, "--op", "union", "-o", folder / "out.wkt"],
        )
        return
    mesh = importlib.import_module("trimesh").load(path, force="mesh")
    arrays = np.array(mesh.vertices), np.array(mesh.faces, np.int32)
    yield Job(
        path.name,
        partial(cuacd.decompose, *arrays),
        "coacd",
        lambda c: c.set_log_level("off") or partial(c.run_coacd, c.Mesh(*arrays)),
        lambda folder: ["cuacd", path, "-o", folder / "out.obj"],
    )


def measure(build: Path, job: Job, size: int) -> tuple[list[float], str]:
    """The times of the program, C and Python, and the device of those two."""
    module: Any = cuacd if job.peer_name == "coacd" else gcdt
    job.own()
    python, device = median_ms(job.own), module.statistics()["device"]
    c, program = median_ms(c_calls_of(job.own, module._c)), 0.0
    if job.command is not None and (size <= MOST_IN_FILES or job.name.startswith("points")):
        with tempfile.TemporaryDirectory() as folder:
            name, *words = job.command(Path(folder))
            program = median_ms(
                partial(subprocess.run, [build / name, *words, "--quiet"], check=True)
            )
    return [program, c, python], device


def main(build: str, *words: str) -> None:
    print(f"{'ms':29}", *(f"{title:>10}" for title in ("program", "C", "Python", "peer")))
    for word in words:
        size = 0 if Path(word).exists() else int(float(word))
        jobs = list(generated_jobs(size) if size else jobs_of_file(Path(word)))
        own = [measure(Path(build), job, size) for job in jobs]
        for job, (times, device), peer in zip(jobs, own, peers_ms(jobs), strict=True):
            cells = (f"{ms:10.4g}" if ms else f"{'-':>10}" for ms in (*times, peer))
            print(
                f"{job.name:20.20}{size or '':>9}", *cells, job.peer_name, "|", device, flush=True
            )


if __name__ == "__main__":
    main(*sys.argv[1:])

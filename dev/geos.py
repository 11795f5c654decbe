"""Compares gcdt's booleans and Voronoi cells with GEOS: geos.py BUILD_DIRECTORY [GEOJSON]...

Each file, and some seeded tangles, meet a turned copy of themselves. Every result must be valid to
GEOS, and differ from its own by no more area than rounding explains.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import shapely.affinity

Shapes = Any
OPERATIONS = {
    "union": shapely.union,
    "intersection": shapely.intersection,
    "difference": shapely.difference,
    "xor": shapely.symmetric_difference,
}


def save(path: Path, shapes: Shapes) -> Path:
    path.write_text("\n".join(shapely.to_geojson(shapes)))
    return path


def shape_of(geometry: dict[str, Any]) -> Shapes:
    """GEOS refuses a ring that is too short to have an area."""
    if geometry["type"] == "Polygon":
        geometry["coordinates"] = [ring for ring in geometry["coordinates"] if len(ring) > 3]
    return shapely.geometry.shape(geometry)


def run(gcdt: Path, *words: str | Path) -> Shapes:
    command = [gcdt, *words, "--check", "--quiet", "-o", "-"]
    text = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    shapes = [shapely.geometry.shape(f["geometry"]) for f in json.loads(text)["features"]]
    if not all(shapely.is_valid(shapes)):
        sys.exit(f"FAIL  {words}: {set(shapely.is_valid_reason(shapes))}")
    return shapes


def expect_area(name: str, found: float, wanted: float, whole: float) -> float:
    error = abs(found - wanted) / whole
    if error > 1e-8:
        sys.exit(f"FAIL  {name}: the area is {found}, against {wanted}")
    return error


def compare_booleans(gcdt: Path, first: Shapes, second: Shapes, scratch: Path) -> float:
    layers = save(scratch / "a.json", first), "--with", save(scratch / "b.json", second)
    a, b = shapely.union_all(first), shapely.union_all(second)
    errors = []
    for name, operation in OPERATIONS.items():
        found = shapely.union_all(run(gcdt, *layers, "--op", name))
        errors.append(expect_area(name, (found ^ operation(a, b)).area if found else 0, 0, a.area))
        errors.append(expect_area(name, found.area, operation(a, b).area, a.area))
    faces = run(gcdt, *layers, "--op", "overlay")
    return max(*errors, expect_area("overlay", sum(shapely.area(faces)), (a | b).area, a.area))


def compare_cells(gcdt: Path, first: Shapes, second: Shapes, scratch: Path) -> float:
    middles = shapely.get_coordinates(shapely.centroid(second))
    middles += np.random.default_rng(0).normal(0, 1e-3, middles.shape)  # GEOS fails on near ties
    sites = shapely.points(middles)
    domain = shapely.union_all(first)
    files = save(scratch / "p.json", sites), "--with", save(scratch / "a.json", first)
    cells = run(gcdt, *files, "--voronoi")
    whole = shapely.voronoi_polygons(shapely.multipoints(sites), extend_to=domain, ordered=True)
    wanted = shapely.intersection(shapely.get_parts(whole), domain) if len(sites) > 1 else [domain]
    apart = np.abs(shapely.area(cells) - shapely.area(wanted)).sum()
    return expect_area("cells", apart, 0, domain.area)


def compare(gcdt: Path, name: str, first: Shapes, second: Shapes) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        jobs = compare_booleans, compare_cells
        error = max(job(gcdt, first, second, Path(scratch)) for job in jobs)
    print(f"ok    {name}: areas are within {error:.0e} of GEOS's")


def main(build: str, *paths: str) -> None:
    gcdt = Path(build) / "gcdt"
    for seed in range(20):
        corners = np.random.default_rng(seed).integers(0, 9, (2, 12, 3, 2)) * [1, 0.1][seed % 2]
        layers = [layer[shapely.area(layer) > 1e-9] for layer in shapely.polygons(corners)]
        compare(gcdt, f"seed {seed}", *layers)
    for path in paths:
        whole = json.loads(Path(path).read_text())
        features = whole.get("features", [whole])
        shapes = [shape_of(f.get("geometry", f)) for f in features]
        shapes = shapely.make_valid(shapes, method="structure", keep_collapsed=False)
        centre = shapely.union_all(shapes).centroid
        compare(gcdt, path, shapes, [shapely.affinity.rotate(s, 7, centre) for s in shapes])


if __name__ == "__main__":
    main(*sys.argv[1:])

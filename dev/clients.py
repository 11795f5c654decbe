"""Runs other people's programs, unchanged, on the drop-ins and on the packages that they replace.

It needs the package installed, and triangle, SciPy, CoACD, trimesh, sectionproperties, obj2mjcf,
MuJoCo and GeoPandas.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import cuacd
import gcdt
import geopandas
import mujoco
import numpy as np
import scipy.interpolate
import scipy.spatial
import shapely
import trimesh
from sectionproperties.analysis import Section
from sectionproperties.pre import library, pre

RANDOM = np.random.default_rng(1)


def report(client: str, ours: Any, theirs: Any, tolerance: float) -> None:
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, err_msg=client)
    print(f"ok    {client}: {np.ravel(ours)[:3]}, and with the original {np.ravel(theirs)[:3]}")


def extruded_volume() -> list[float]:
    plate = shapely.Point(0, 0).buffer(3).difference(shapely.box(-1, -1, 1, 2))
    solid = trimesh.creation.extrude_polygon(plate, 2, engine="triangle", triangle_args="pq30a0.1")
    return [solid.volume, solid.area, solid.is_watertight]


def beam_properties() -> list[float]:
    tube = library.rectangular_hollow_section(d=100, b=50, t=6, r_out=12, n_r=8)
    beam = tube + library.rectangular_section(d=10, b=20).align_to(tube, "top").shift_section(15)
    section = Section(beam.create_mesh(mesh_sizes=[4, 2]))
    section.calculate_geometric_properties()
    section.calculate_warping_properties()
    return [section.get_area(), section.get_ic()[0], section.get_j()]


def run_triangle_clients() -> None:
    with mock.patch.dict(sys.modules, triangle=gcdt.triangle):
        ours = extruded_volume()
    report("trimesh", ours, extruded_volume(), 1e-12)
    with mock.patch.object(pre, "triangle", gcdt.triangle):
        ours = beam_properties()
    report("sectionproperties", ours, beam_properties(), 1e-3)


def run_scipy_clients() -> None:
    points, queries = RANDOM.random((2000, 2)), RANDOM.random((5000, 2))
    values = np.sin(5 * points[:, 0]) + points[:, 1] + 2
    ours, theirs = gcdt.Delaunay(points), scipy.spatial.Delaunay(points)
    for name in ("LinearNDInterpolator", "CloughTocher2DInterpolator"):
        both = (getattr(scipy.interpolate, name)(mesh, values)(queries) for mesh in (ours, theirs))
        report(name, next(both), next(both), 1e-5)
    found = [np.sort(m.simplices[m.find_simplex(points / 2 + 0.2)]) for m in (ours, theirs)]
    report("find_simplex", found[0], found[1], 0)


def hulls_from_obj2mjcf(module: str) -> int:
    start = (
        f"import sys, {module}; sys.modules['coacd'] = {module}; import obj2mjcf.cli as c; c.main()"
    )
    with tempfile.TemporaryDirectory() as folder:
        trimesh.creation.torus(1, 0.3).export(Path(folder, "ring.obj"))
        options = ["--obj-dir", folder, "--save-mjcf", "--decompose", "--compile-model"]
        subprocess.run([sys.executable, "-c", start, *options], check=True, capture_output=True)
        model = mujoco.MjModel.from_xml_path(str(Path(folder, "ring/ring.xml")))
        return int(np.count_nonzero(model.geom_contype))


def run_geopandas() -> None:
    discs = shapely.buffer(shapely.points(RANDOM.random((50, 2))), 0.1)
    frame = geopandas.GeoDataFrame({"number": range(50)}, geometry=discs)[::-2]
    report("GeoPandas", gcdt.overlay(frame).to_shapely()[0].area, frame.union_all().area, 1e-12)
    report(
        "its cells", gcdt.voronoi(frame.centroid, frame).areas.sum(), frame.union_all().area, 1e-12
    )


if __name__ == "__main__":
    run_triangle_clients()
    run_scipy_clients()
    run_geopandas()
    report("trimesh's meshes", len(cuacd.decompose(trimesh.creation.icosphere())), 1, 0)
    report("obj2mjcf", hulls_from_obj2mjcf("cuacd"), hulls_from_obj2mjcf("coacd"), 0.5)

"""Times a MuJoCo step with 50 bodies in a heap: heap.py CUACD MESH...

Each mesh is scaled to 0.2 m and decomposed by cuacd, and by CoACD if that is installed. The bodies
drop into a bin, and the time is the mean over a second of simulation once they have landed.
"""

import importlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import trimesh

BODIES, SIZE = 50, 0.2
SETTINGS = {"cuacd": [], "no overlap": ["--no-overlap"], "primitives": ["--primitives"]}
SHELL = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # takes a hull of any volume


def own_model(cuacd: str, mesh: Path, options: list[str]) -> Any:
    model = mesh.with_suffix(".xml")
    subprocess.run([cuacd, mesh, "-o", model, "--quiet", *options], check=True)
    return mujoco.MjSpec.from_file(str(model))


def coacd_model(mesh: Any) -> Any:
    coacd = importlib.import_module("coacd")
    coacd.set_log_level("off")
    spec = mujoco.MjSpec()
    body = spec.worldbody.add_body()
    for h, (vertices, _) in enumerate(coacd.run_coacd(coacd.Mesh(mesh.vertices, mesh.faces))):
        spec.add_mesh(name=f"hull_{h}", uservert=vertices.ravel(), inertia=SHELL)
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname=f"hull_{h}")
    return spec


def fill_bin(spec: Any) -> Any:
    """Replaces the one body by many like it, all of one mass."""
    pattern, random = spec.worldbody.first_body(), np.random.default_rng(0)
    for normal in ([1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1]):
        wall = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
        wall.pos = np.multiply(normal, -2.5 * SIZE)
        mujoco.mju_quatZ2Vec(wall.quat, np.array(normal, float))
    for k in range(BODIES):
        place = 1.6 * SIZE * np.array([k % 3 - 1, k // 3 % 3 - 1, k // 9 - 1])
        body = spec.worldbody.add_body(pos=place, quat=random.normal(size=4), mass=1)
        body.inertia, body.ipos, body.explicitinertial = [0.004] * 3, [0, 0, 0], True
        body.add_freejoint()
        for g in pattern.geoms:
            copy = body.add_geom(type=g.type, meshname=g.meshname, size=g.size, pos=g.pos)
            copy.alt.type, copy.alt.xyaxes = g.alt.type, g.alt.xyaxes
    spec.delete(pattern)
    spec.memory = 1 << 30
    return spec.compile()


def time_step(spec: Any) -> str:
    model = fill_bin(spec)
    data = mujoco.MjData(model)
    mujoco.mj_step(model, data, 750)
    start = time.perf_counter()
    mujoco.mj_step(model, data, 500)
    step = (time.perf_counter() - start) / 500
    return f"{model.ngeom // BODIES} shapes, {data.ncon} contacts, {1000 * step:.2f} ms a step"


def main(cuacd: str, path: str, scratch: Path) -> None:
    mesh = trimesh.load_mesh(path)
    mesh.apply_translation(-mesh.bounds.mean(0)).apply_scale(SIZE / mesh.extents.max())
    mesh.export(scratch / "body.obj", digits=17)
    for name, options in SETTINGS.items():
        print(f"{path}, {name}: {time_step(own_model(cuacd, scratch / 'body.obj', options))}")
    try:
        print(f"{path}, CoACD: {time_step(coacd_model(mesh))}")
    except ImportError:
        print("CoACD was not found: timing without it")


if __name__ == "__main__":
    for mesh_path in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as directory:
            main(sys.argv[1], mesh_path, Path(directory))

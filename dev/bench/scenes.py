"""Times cuacd from start to output on a level of different props, and on robots.

Usage: scenes.py CUACD [FILE ...]

A file is a robot, or a mesh from which the level's props are made in place of the generated ones.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import trimesh

PROPS = 1000
SETTINGS = [[], ["--effort", "0.1"], ["--no-overlap"]]


def table(random: np.random.Generator) -> trimesh.Trimesh:
    leg = random.uniform(0.05, 0.2)
    boxes = [[[0, 0, 0.9], [1, 1, 1]]]
    boxes += [[[x, y, 0], [x + leg, y + leg, 0.9]] for x in (0, 1 - leg) for y in (0, 1 - leg)]
    return trimesh.util.concatenate([trimesh.creation.box(bounds=box) for box in boxes])


def vessel(random: np.random.Generator, is_open: bool) -> trimesh.Trimesh:
    wall = np.column_stack([random.uniform(0.25, 0.5, 4), np.linspace(0, 1, 4)])
    inside = [*(wall[::-1] * [0.8, 0.9] + [0, 0.1]), [0, 0.1]] if is_open else [[0, 1]]
    return trimesh.creation.revolve([[0, 0], *wall, *inside], sections=16)


def write_level(path: Path, models: list[trimesh.Trimesh]) -> None:
    """No two props are alike, since each is also stretched at random."""
    random = np.random.default_rng(1)
    scene = trimesh.Scene()
    for k in range(PROPS):
        made = table(random) if k % 3 == 0 else vessel(random, k % 3 == 1)
        prop = models[k % len(models)].copy() if models else made
        prop.apply_scale(random.uniform(0.6, 1, 3) / prop.extents.max())
        place = trimesh.transformations.translation_matrix([k % 32 * 2, 0, k // 32 * 2])
        scene.add_geometry(prop, node_name=f"prop_{k}", transform=place)
    scene.export(path)


def report(program: str, path: Path, output: Path, options: list[str]) -> None:
    for setting in SETTINGS:
        start = time.perf_counter()
        command = [program, str(path), "-o", str(output), "--json", "--quiet", *options, *setting]
        figures = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        print(
            f"{path.name:20} {' '.join(setting):14} {figures['meshes']:5} meshes"
            f" {figures['hulls']:6} hulls {time.perf_counter() - start:7.2f} s"
            f"  {figures['ms_phases']} on {figures['device']}",
            flush=True,
        )


def main() -> None:
    program, files = sys.argv[1], [Path(name) for name in sys.argv[2:]]
    robots = [path for path in files if path.suffix in (".urdf", ".xml")]
    models = [trimesh.load(path, force="mesh") for path in files if path not in robots]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for robot in robots:
            report(program, robot, folder / robot.name, [])
        write_level(folder / "level.glb", models)
        report(program, folder / "level.glb", folder / "out.glb", ["--engine", "godot"])


if __name__ == "__main__":
    main()

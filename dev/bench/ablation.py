"""Times both programs with each idea of dev/bench/ideas.py on and off.

    ablation.py copy DIRECTORY            writes the source there, with a switch for each idea
    ablation.py run DIRECTORY MESHES      runs the two programs that were built from it

gcdt must give the same triangles either way. cuacd's figures are means over the directory MESHES.
"""

import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from ideas import CUACD, GCDT, HOOKS, Idea

ROOT = Path(__file__).resolve().parents[2]
NUMBER_OF = {idea.name: k + 1 for k, idea in enumerate(GCDT + CUACD)}
GCDT_SECONDS, SECONDS_PER_MESH = 10, 1
MESH_SUFFIXES = (".obj", ".off", ".ply", ".stl", ".glb")


def copy(directory: Path) -> None:
    for folder in ("io", "dev/bench", "dev/shapes"):
        shutil.copytree(ROOT / folder, directory / folder, dirs_exist_ok=True)
    texts = {name: (ROOT / name).read_text() for name in HOOKS}

    def edit(names: list[str], old: str, new: str) -> None:
        if sum(texts[name].count(old) for name in names) != 1:
            sys.exit(f"this is not once in {' and '.join(names)}: {old}")
        for name in names:
            texts[name] = texts[name].replace(old, new.replace("@", old))

    for name, ideas in (("gcdt.cu", GCDT), ("cuacd.cu", CUACD)):
        for idea in ideas:
            for old, new in idea.edits:
                edit(
                    [name, "common.cuh"],
                    old,
                    new.replace("OFF", f"geo::is_off({NUMBER_OF[idea.name]})"),
                )
    for name, hooks in HOOKS.items():
        for old, new in hooks:
            edit([name], old, new)
        (directory / name).write_text(texts[name])


def rows_of(seconds: int, *command: object) -> list[list[float]]:
    """None at all if it takes too long."""
    try:
        text = subprocess.check_output([str(word) for word in command], timeout=seconds)
    except subprocess.TimeoutExpired:
        return []
    return [[float(word) for word in line.split()] for line in text.splitlines()]


def print_row(idea: Idea, *cells: str) -> None:
    print("", idea.name, idea.whose, idea.instead, *cells, "", sep=" | ", flush=True)


def run_gcdt(program: Path) -> None:
    usual: dict[tuple[str, int], list[list[float]]] = {}
    for idea in GCDT:
        subject, column = (idea.family, idea.size), int(idea.with_transfers)
        if subject not in usual:
            usual[subject] = rows_of(10 * GCDT_SECONDS, program, 0, *subject)
        [on], off = usual[subject], rows_of(GCDT_SECONDS, program, NUMBER_OF[idea.name], *subject)
        if off and off[0][2] != on[2]:
            sys.exit(f"{idea.name}: the triangles differ")
        times = f"{on[column]:.3g}", f"{off[0][column]:.4g}" if off else "none"
        print_row(idea, f"{idea.family}, {idea.size:,}", *times)


def run_cuacd(program: Path, folder: Path) -> None:
    meshes = sorted(path for path in folder.rglob("*") if path.suffix.lower() in MESH_SUFFIXES)
    for idea in [Idea("All on", "", "", []), *CUACD]:
        rows = rows_of(
            10 + SECONDS_PER_MESH * len(meshes), program, NUMBER_OF.get(idea.name, 0), *meshes
        )
        print_row(idea, *(f"{statistics.mean(column):.1f}" for column in zip(*rows, strict=True)))


def main(action: str, directory: str, meshes: str = "data") -> None:
    if action == "copy":
        return copy(Path(directory))
    run_gcdt(Path(directory, "ablate_gcdt"))
    run_cuacd(Path(directory, "ablate_cuacd"), Path(meshes))


if __name__ == "__main__":
    main(*sys.argv[1:])

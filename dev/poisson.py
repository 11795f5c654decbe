"""Solves Poisson's equation on gcdt's meshes of an L: python3 dev/poisson.py BUILD_DIRECTORY.

The error in the energy norm falls as N^(-1/2) in the number of nodes for a smooth solution, and as
N^(-1) with six-node triangles. The solution that is singular at the inner corner gives N^(-1/3) on
even meshes, and N^(-1/2) again on meshes that a size field grades towards that corner.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import skfem
from skfem.models.poisson import laplace

Array = Any
Field = Callable[[Array], Array]
SHAPE = "POLYGON ((-1 -1, 0 -1, 0 0, 1 0, 1 1, -1 1, -1 -1))"


def smooth(z: Array) -> Array:
    return np.exp(2 * z)


def singular(z: Array) -> Array:
    angle = np.angle(z * np.exp(-0.75j * np.pi)) + 0.75 * np.pi
    return np.abs(z) ** (2 / 3) * np.exp(2j * angle / 3)


def energy_error(path: Path, exact: Field, derivative: Field) -> tuple[int, float]:
    """The solution is the imaginary part of `exact`, plus x^2 so that there is a load."""
    mesh = skfem.Mesh.load(path)
    basis = skfem.Basis(mesh, mesh.elem(), intorder=6)
    x, y = basis.doflocs
    load = skfem.LinearForm(lambda v, _: -2 * v).assemble(basis)
    fixed = basis.get_dofs()
    values = exact(x + 1j * y).imag + x**2
    solution = skfem.solve(*skfem.condense(laplace.assemble(basis), load, x=values, D=fixed))

    def squared_error(w: Any) -> Array:
        slope = derivative(w.x[0] + 1j * w.x[1])
        return (w.u.grad[0] - slope.imag - 2 * w.x[0]) ** 2 + (w.u.grad[1] - slope.real) ** 2

    total = skfem.Functional(squared_error).assemble(basis, u=basis.interpolate(solution))
    return basis.N, float(total) ** 0.5


def write_sizes(path: Path, size: float) -> None:
    radii = np.geomspace(1e-7, 2, 60)[:, None]
    places = (radii * np.exp(1j * np.linspace(0, 2 * np.pi, 16, endpoint=False))).ravel()
    rows = np.column_stack((places.real, places.imag, size * np.abs(places) ** 0.5))
    np.savetxt(path, rows, delimiter=",", header="x,y,size", comments="")


def main(gcdt: Path, scratch: Path) -> None:
    (scratch / "l.wkt").write_text(SHAPE)
    smooth_pair = smooth, lambda z: 2 * smooth(z)
    singular_pair = singular, lambda z: 2 / 3 * singular(z) / z
    for name, pair, options, expected in [
        ("smooth", smooth_pair, [], 1 / 2),
        ("smooth, six nodes", smooth_pair, ["-o2"], 1.0),
        ("singular", singular_pair, [], 1 / 3),
        ("singular, graded", singular_pair, ["--sizes", "sizes.csv"], 1 / 2),
    ]:
        results = []
        for size in (0.1, 0.05, 0.025, 0.0125):
            write_sizes(scratch / "sizes.csv", size)
            bounds = ["--min-angle", "30", "--max-area", str(size**2 / 2), *options]
            command = [str(gcdt), "l.wkt", *bounds, "--check", "--quiet", "-o", "l.msh"]
            subprocess.run(command, cwd=scratch, check=True)
            results.append(energy_error(scratch / "l.msh", *pair))
        rate = -np.polyfit(*np.log(results).T, 1)[0]
        print(f"{name}: the error falls as N^-{rate:.3f}, to {results[-1][1]:.2e}")
        assert 0.95 * expected < rate < 1.2 * expected


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(sys.argv[1]).resolve() / "gcdt", Path(directory))

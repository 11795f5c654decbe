"""In place of the `coacd` package: `import cuacd as coacd`."""

import numpy as np
from gcdt import _arrays
from gcdt._arrays import number_of, reals
from numpy.typing import ArrayLike

from ._decompose import decompose

_USUAL_VERTICES = 129  # no hull has more unless it is asked for


class Mesh:
    """Vertices, and three vertex numbers for each triangle."""

    def __init__(self, vertices: ArrayLike = (), indices: ArrayLike = ()) -> None:
        self.vertices = reals(vertices, "vertices", 3)
        self.indices = _arrays.indices(indices, "indices", 3)


def set_log_level(level: str) -> None:
    """Nothing is logged at any level."""


def run_coacd(
    mesh: Mesh,
    threshold: float = 0.05,
    max_convex_hull: int = -1,
    preprocess_mode: str = "auto",
    preprocess_resolution: int = 50,
    resolution: int = 2000,
    mcts_nodes: int = 20,
    mcts_iterations: int = 150,
    mcts_max_depth: int = 3,
    pca: bool = False,
    merge: bool = True,
    decimate: bool = False,
    max_ch_vertex: int = 256,
    extrude: bool = False,
    extrude_margin: float = 0.01,
    apx_mode: str = "ch",
    seed: int = 0,
    real_metric: bool = False,
) -> list[list[np.ndarray]]:
    """The vertices and faces of each hull. What tunes only CoACD's search or remesh is ignored."""
    only_boxes = number_of(apx_mode, ("ch", "box"), "apx_mode") == 1
    hulls = decompose(
        mesh,
        threshold=0.05 if real_metric else threshold,
        tolerance=threshold if real_metric else 0,
        max_hulls=max_convex_hull if max_convex_hull > 0 and merge else None,
        max_vertices=max_ch_vertex if decimate and max_ch_vertex < _USUAL_VERTICES else None,
        merge=merge,
        extrusion=extrude_margin if extrude and not only_boxes else 0,
        only_boxes=only_boxes,
    )
    return [[hull.vertices, hull.faces] for hull in hulls]

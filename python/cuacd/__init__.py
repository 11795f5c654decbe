"""Approximate convex decomposition of triangle meshes, on the GPU."""

from gcdt._arrays import Error
from gcdt._binding import Progress

from ._coacd import Mesh, run_coacd, set_log_level
from ._decompose import Options, decompose, decompose_each, decompose_scene
from ._decompose import library as _c
from ._hulls import Hull, Hulls, Inertia, Primitive, Scene

configure, statistics = _c.configure, _c.statistics

__all__ = [
    "Error",
    "Hull",
    "Hulls",
    "Inertia",
    "Mesh",
    "Options",
    "Primitive",
    "Progress",
    "Scene",
    "configure",
    "decompose",
    "decompose_each",
    "decompose_scene",
    "run_coacd",
    "set_log_level",
    "statistics",
]

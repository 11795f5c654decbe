"""Approximate convex decomposition of triangle meshes, on the GPU."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gcdt._binding import Context, Device, Error, Indices, Library, Reals, count, indices, reals
from numpy.typing import ArrayLike

__all__ = ["Error", "Hull", "Primitive", "Scene", "decompose", "decompose_scene"]

_library = Library(
    Path(__file__).parent,
    {
        "set_fit": "udd",
        "decompose": "pnpnduup",
        "fetch": "ppp",
        "fetch_primitives": "pp",
        "decompose_scene": "pnppppnduuup",
        "select_mesh": "np",
        "fetch_touching": "p",
    },
)


@dataclass(frozen=True, eq=False)
class Primitive:
    shape: str
    """"box", "sphere", "capsule" or "cylinder"."""
    centre: Reals
    axes: Reals
    """Its own x, y and z as rows. A round shape turns about z."""
    half_size: Reals
    """Of a round shape: its radius twice, and half its length without caps."""


@dataclass(frozen=True, eq=False)
class Hull:
    """Closed, exactly convex, facing outward, and in the mesh's own units and place."""

    vertices: Reals
    faces: Indices
    primitive: Primitive | None = None
    """What the hull stands for. Its faces touch that shape."""


@dataclass(frozen=True, eq=False)
class Scene:
    hulls: list[list[Hull]]
    """By mesh, in its own frame."""
    touching: Indices
    """Pairs of links that are apart, but whose hulls the limits let touch."""


def _arrays_of(vertices: Any, faces: ArrayLike | None = None) -> tuple[Reals, Indices]:
    if faces is None and not hasattr(vertices, "faces"):
        raise TypeError("give vertices and faces, or a mesh that has both")
    given = (vertices.vertices, vertices.faces) if faces is None else (vertices, faces)
    return reals(given[0], "vertices", 3), indices(given[1], "faces", 3)


def _prepared(
    device: Device, overlap: bool, primitives: bool, effort: float, min_radius: float
) -> Context:
    context = _library.context(device)
    context.call("set_fit", (0 if overlap else 1) + (2 if primitives else 0), effort, min_radius)
    return context


def _fetch_hulls(context: Context, counts: list[int], primitives: bool) -> list[Hull]:
    sizes, shapes = np.zeros((counts[0] + 1, 2), np.int32), np.zeros(counts[0], np.int32)
    vertices, faces = np.empty((counts[1], 3)), np.empty((counts[2], 3), np.int32)
    rows = np.empty((counts[0], 5, 3))
    context.call("fetch", sizes[1:], vertices, faces)
    if primitives:
        context.call("fetch_primitives", shapes, rows)
    v, f = sizes.cumsum(axis=0).T.tolist()
    names = ("box", "sphere", "capsule", "cylinder")
    return [
        Hull(
            vertices[v[h] : v[h + 1]],
            faces[f[h] : f[h + 1]],
            Primitive(names[shape - 1], rows[h, 0], rows[h, 1:4], rows[h, 4]) if shape else None,
        )
        for h, shape in enumerate(shapes.tolist())
    ]


def decompose(
    vertices: Any,
    faces: ArrayLike | None = None,
    threshold: float = 0.05,
    *,
    max_hulls: int | None = None,
    max_vertices: int | None = None,
    overlap: bool = True,
    primitives: bool = False,
    effort: float = 1,
    min_radius: float = 0,
    device: Device = None,
) -> list[Hull]:
    """Covers a mesh with convex hulls.

    Args:
        vertices: (n, 3); or a mesh with `.vertices` and `.faces`, such as trimesh's.
        faces: (m, 3) vertex numbers. The mesh need not be closed or clean.
        threshold: The greatest error, with the longest side of the mesh's box as 2.
        max_hulls: A limit, which goes before the threshold.
        max_vertices: The same for each hull, from 8 up.
        overlap: Lets hulls overlap, so that fewer do. Without it the call is much quicker.
        primitives: Fits boxes, spheres, capsules and cylinders where they keep the threshold.
        effort: More time for fewer hulls, from 0 to 100.
        min_radius: Keeps free only what a ball of this radius reaches from outside.
        device: "cpu", "gpu" or a GPU's number. The default is a GPU if there is one.
    """
    xyz, triangles = _arrays_of(vertices, faces)
    context = _prepared(device, overlap, primitives, effort, min_radius)
    limits = (count(max_hulls, "max_hulls"), count(max_vertices, "max_vertices"))
    counts = context.counts_of(
        "decompose", xyz, len(xyz), triangles, len(triangles), threshold, *limits
    )
    return _fetch_hulls(context, counts, primitives)


def decompose_scene(
    meshes: Sequence[Any],
    instances: ArrayLike | None = None,
    places: ArrayLike | None = None,
    threshold: float = 0.05,
    *,
    budget: int | None = None,
    max_hulls: int | None = None,
    max_vertices: int | None = None,
    overlap: bool = True,
    primitives: bool = False,
    effort: float = 1,
    min_radius: float = 0,
    device: Device = None,
) -> Scene:
    """Decomposes a robot or a level. Links that do not touch get hulls that do not touch.

    Args:
        meshes: Each is a pair of vertices and faces, or has both as attributes.
        instances: Pairs of a mesh's number and a link's. By default each mesh is a link.
        places: An affine 4 by 4 matrix for each instance. By default none is moved.
        budget: A limit on the hulls of all instances. `max_hulls` holds for each link.

    The other arguments are those of `decompose`.
    """
    arrays = [_arrays_of(mesh) if hasattr(mesh, "faces") else _arrays_of(*mesh) for mesh in meshes]
    pairs = indices(
        [(m, m) for m in range(len(arrays))] if instances is None else instances, "instances", 2
    )
    matrices = reals([np.eye(4)] * len(pairs) if places is None else places, "places", 4, 4)
    if not arrays or len(matrices) != len(pairs) or not np.allclose(matrices[:, 3], [0, 0, 0, 1]):
        raise Error(
            "a scene takes meshes, and for each instance a matrix whose last row is 0, 0, 0, 1"
        )
    sizes = np.array([(len(v), len(f)) for v, f in arrays], np.uint32)
    context = _prepared(device, overlap, primitives, effort, min_radius)
    touching_count = context.counts_of(
        "decompose_scene",
        sizes,
        len(sizes),
        *map(np.concatenate, zip(*arrays, strict=True)),
        pairs,
        np.ascontiguousarray(matrices[:, :3].transpose(0, 2, 1)),
        len(pairs),
        threshold,
        count(max_hulls, "max_hulls"),
        count(max_vertices, "max_vertices"),
        count(budget, "budget"),
    )[0]
    touching = np.empty((touching_count, 2), np.int32)
    context.call("fetch_touching", touching)
    return Scene(
        [
            _fetch_hulls(context, context.counts_of("select_mesh", m), primitives)
            for m in range(len(arrays))
        ],
        touching,
    )

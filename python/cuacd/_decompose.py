"""The calls of cuacd.h."""

from collections.abc import Collection, Iterable
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict

import numpy as np
from gcdt._arrays import Error, count, indices, number_of, reals
from gcdt._binding import Call, Device, Library, Listener, structure
from gcdt._dlpack import gpu_of
from numpy.typing import ArrayLike

from ._hulls import Hulls, Scene, Table

if TYPE_CHECKING:
    from typing_extensions import Unpack

library = Library(Path(__file__).parent, {"decompose_mesh": "ippp", "decompose_scene": "ippp"})
_Mesh = structure("p:vertices n:vertex_count p:triangles n:triangle_count i:up i:is_kept")
_Scene = structure("p:meshes n:mesh_count p:instances p:places n:instance_count u:budget u:jobs")
_Options = structure(
    """d:threshold d:effort u:flags u:max_hulls u:max_vertices i:reading i:up
    d:tolerance d:min_radius d:max_slenderness d:extrusion p:trace p:user"""
)
# Each flag, and the value of the option that sets it.
_FLAGS = {
    "overlap": (1, False),
    "primitives": (2, True),
    "use_all_hulls": (4, True),
    "merge": (8, False),
    "keep_pieces": (16, True),
    "only_boxes": (64, True),
    "closed_only": (128, True),
}
_CHOICES = {"reading": ("likeliest", "solid", "shell"), "up": (None, "y", "z")}


class Options(TypedDict, total=False):
    """The keywords of all three calls. `decompose` says what they do."""

    tolerance: float
    max_hulls: int | None
    use_all_hulls: bool
    max_vertices: int | None
    max_slenderness: float
    overlap: bool
    merge: bool
    effort: float
    primitives: bool
    only_boxes: bool
    min_radius: float
    extrusion: float
    reading: Literal["likeliest", "solid", "shell"]
    up: Literal["y", "z"] | None
    closed_only: bool
    keep_pieces: bool
    device: Device
    progress: Listener


def _record_of(threshold: float, options: Any) -> Any:
    record = _Options(threshold, 1)
    for name, value in options.items():
        if name not in Options.__annotations__:
            raise TypeError(f"there is no option {name!r}")
        if name in _FLAGS:
            record.flags |= _FLAGS[name][0] * (bool(value) == _FLAGS[name][1])
        elif name in _CHOICES:
            setattr(record, name, number_of(value, _CHOICES[name], name))
        elif name in ("max_hulls", "max_vertices"):
            setattr(record, name, count(value, name))
        elif name not in ("device", "progress"):
            setattr(record, name, value)
    return record


def _arrays_of(mesh: Any) -> tuple[Any, Any]:
    if hasattr(mesh, "vertices") and (hasattr(mesh, "faces") or hasattr(mesh, "indices")):
        return mesh.vertices, mesh.faces if hasattr(mesh, "faces") else mesh.indices
    if isinstance(mesh, tuple | list) and len(mesh) == 2:
        return mesh[0], mesh[1]
    raise TypeError("a mesh is a pair of vertices and faces, or has both as attributes")


def _mesh_of(call: Call, vertices: Any, faces: Any) -> Any:
    return _Mesh(*call.reals(vertices, "vertices", 3), *call.indices(faces, "faces", 3))


def _table_of(call: Call, options: Options) -> Table:
    arrays = call.numpy(b"sizes"), call.array(b"vertices"), call.array(b"triangles")
    if options.get("primitives") or options.get("only_boxes"):
        return Table(*arrays, call.numpy(b"shapes"), call.numpy(b"primitives"))
    return Table(*arrays)


def decompose(
    vertices: Any, faces: Any = None, threshold: float = 0.05, **options: "Unpack[Options]"
) -> Hulls:
    """Covers a mesh with convex hulls.

    Args:
        vertices: (n, 3); or a mesh with `.vertices` and `.faces`, such as trimesh's.
        faces: (m, 3) vertex numbers. The mesh need not be closed or clean.
        threshold: The greatest error, with the longest side of the mesh's box as 2.
        tolerance: The same as a length in the mesh's units.
        max_hulls: A limit, which goes before the threshold.
        use_all_hulls: Goes below the threshold if that limit allows.
        max_vertices: A limit for each hull, from 8 up.
        max_slenderness: One on a hull's length over the radius of the largest ball in it.
        overlap: By default hulls overlap, so that fewer do. Without that the call is much quicker.
        merge: By default neighbouring hulls are joined where the threshold allows.
        effort: More time for fewer hulls, from 0 to 100; the default is 1.
        primitives: Fits boxes, spheres, capsules and cylinders where they keep the threshold.
        only_boxes: Gives a box for each hull, whether it fits or not.
        min_radius: Keeps free only what a ball of this radius reaches from outside.
        extrusion: Moves faces that lie against another hull into it, by this error.
        reading: "solid" closes every opening, and "shell" takes every surface as a skin.
        up: "y" or "z"; undersides are closed.
        closed_only: Refuses a mesh that is open.
        keep_pieces: Also gives the parts of the solid that the hulls stand for, with no overlap.
        device: "cpu", "gpu" or a GPU's number. The default is the arrays' own, or else the quicker.
        progress: Is called about every 50 ms. What it raises cancels the call.
    """
    if faces is None:
        vertices, faces = _arrays_of(vertices)
    call = Call(library, options.get("device"), vertices)
    records = _mesh_of(call, vertices, faces), _record_of(threshold, options)
    call.run(library.c.decompose_mesh, options.get("progress"), *map(call.address_of, records))
    hulls = Hulls(_table_of(call, options), call.numpy(b"measures")[0])
    if options.get("keep_pieces"):
        arrays = call.array(b"piece_vertices"), call.array(b"piece_triangles")
        pieces = Table(call.numpy(b"piece_sizes"), *arrays).split()
        hulls.pieces = list(zip(pieces, call.numpy(b"piece_hulls").tolist(), strict=True))
    return hulls


def _run_scene(
    call: Call, meshes: list[Any], scene: Any, threshold: float, options: Options
) -> list[Hulls]:
    scene.meshes, scene.mesh_count = call.address_of((_Mesh * len(meshes))(*meshes)), len(meshes)
    records = scene, _record_of(threshold, options)
    call.run(library.c.decompose_scene, options.get("progress"), *map(call.address_of, records))
    hulls, counts = _table_of(call, options).split(), call.numpy(b"counts")[:, 0].tolist()
    rows = zip(accumulate(counts), counts, call.numpy(b"measures"), strict=True)
    return [Hulls(hulls[end - own : end], measures) for end, own, measures in rows]


def decompose_each(
    meshes: Iterable[Any], threshold: float = 0.05, **options: "Unpack[Options]"
) -> list[Hulls]:
    """`decompose` for each mesh, which is a pair of vertices and faces or has both as attributes.

    Meshes on the host are done side by side, which is several times as fast.
    """
    pairs = [_arrays_of(mesh) for mesh in meshes]
    if not pairs or options.get("keep_pieces") or any(gpu_of(v) is not None for v, _ in pairs):
        return [decompose(vertices, faces, threshold, **options) for vertices, faces in pairs]
    call = Call(library, options.get("device"), pairs[0][0])
    return _run_scene(call, [_mesh_of(call, *pair) for pair in pairs], _Scene(), threshold, options)


def decompose_scene(
    meshes: Iterable[Any],
    instances: ArrayLike | None = None,
    places: ArrayLike | None = None,
    threshold: float = 0.05,
    *,
    budget: int | None = None,
    kept: Collection[int] = (),
    **options: "Unpack[Options]",
) -> Scene:
    """Decomposes a robot or a level. Links that do not touch get hulls that do not touch.

    Args:
        meshes: On the host. Each is a pair of vertices and faces, or has both as attributes.
        instances: Pairs of a mesh's number and a link's. By default each mesh is a link.
        places: An affine 4 by 4 matrix for each instance. By default none is moved.
        budget: A limit on the hulls of all instances. `max_hulls` holds for each link.
        kept: The numbers of meshes that get no hulls. Other links stay off them.
    """
    call = Call(library, options.get("device"))
    records = [_mesh_of(call, *_arrays_of(mesh)) for mesh in meshes]
    for m in kept:
        records[m].is_kept = True
    pairs = [(m, m) for m in range(len(records))] if instances is None else instances
    scene = _Scene(budget=count(budget, "budget"))
    scene.instances, scene.instance_count = call.keep(indices(pairs, "instances", 2))
    matrices = reals(
        [np.eye(4)] * scene.instance_count if places is None else places, "places", 4, 4
    )
    if len(matrices) != scene.instance_count or not np.allclose(matrices[:, 3], [0, 0, 0, 1]):
        raise Error("each instance takes a matrix whose last row is 0, 0, 0, 1")
    scene.places = call.keep(np.ascontiguousarray(matrices[:, :3].transpose(0, 2, 1)))[0]
    return Scene(_run_scene(call, records, scene, threshold, options), call.numpy(b"touching"))

"""What a decomposition gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, overload

import numpy as np
from gcdt import _views
from gcdt._arrays import Array, Indices, Reals

_SHAPES = ("box", "sphere", "capsule", "cylinder")
_VIEW = np.array([[0.8, -0.3, 0.52], [0.6, 0.4, -0.69], [0, 0.87, 0.5]])  # to right, up and near


@dataclass(eq=False)
class Primitive:
    shape: str
    """"box", "sphere", "capsule" or "cylinder"."""
    centre: Reals
    axes: Reals
    """Its own x, y and z as rows. A round shape turns about z."""
    half_size: Reals
    """Of a round shape: its radius twice, and half its length without caps."""


@dataclass(eq=False, repr=False)
class Hull:
    """Closed, exactly convex, facing outward, and in the mesh's own units and place."""

    vertices: Array
    faces: Array
    primitive: Primitive | None = None
    """What the hull stands for. Its faces touch that shape."""

    def __repr__(self) -> str:
        return f"<Hull: {len(self.vertices)} vertices, {len(self.faces)} faces>"


class Inertia(NamedTuple):
    """Of the solid, at a density of 1."""

    volume: float
    centre: Reals
    tensor: Reals
    """About the centre."""


class Table(NamedTuple):
    """Meshes one after the other, as C gives them."""

    sizes: Indices
    vertices: Array
    faces: Array
    shapes: Indices | None = None
    primitives: Reals | None = None

    def split(self) -> list[Hull]:
        hulls, v, f = [], 0, 0
        for h, (vertices, faces) in enumerate(self.sizes.tolist()):
            hulls.append(Hull(self.vertices[v : v + vertices], self.faces[f : f + faces]))
            v, f = v + vertices, f + faces
            if self.shapes is not None and self.primitives is not None and self.shapes[h] > 0:
                rows = self.primitives[h].reshape(5, 3)
                hulls[h].primitive = Primitive(
                    _SHAPES[self.shapes[h] - 1], rows[0], rows[1:4], rows[4]
                )
        return hulls


class Hulls(Sequence[Hull]):
    """Errors are lengths, with the longest side of the mesh's box as 2."""

    pieces: list[tuple[Hull, int]] | None = None
    """With `keep_pieces`: parts of the solid, which need not be convex, each with its hull's number."""

    def __init__(self, hulls: Table | list[Hull], measures: Reals) -> None:
        self._given, self._measures = hulls, measures

    @cached_property
    def _hulls(self) -> list[Hull]:
        return self._given.split() if isinstance(self._given, Table) else self._given

    def __len__(self) -> int:
        return len(self._hulls)

    @overload
    def __getitem__(self, k: int) -> Hull: ...
    @overload
    def __getitem__(self, k: slice) -> list[Hull]: ...
    def __getitem__(self, k: Any) -> Any:
        return self._hulls[k]

    @property
    def concavity(self) -> float:
        """The greater of the next two."""
        return float(self._measures[1])

    @property
    def stand_off(self) -> float:
        """The greatest distance from a hull to the solid."""
        return float(self._measures[2])

    @property
    def burial(self) -> float:
        """The greatest depth of the surface inside the hulls."""
        return float(self._measures[3])

    @property
    def added_volume(self) -> float:
        """In the mesh's units."""
        return float(self._measures[4])

    @property
    def inertia(self) -> Inertia:
        values = self._measures
        return Inertia(float(values[5]), values[6:9], values[9:][[[0, 5, 4], [5, 1, 3], [4, 3, 2]]])

    def __repr__(self) -> str:
        return f"<Hulls: {len(self)}, concavity {self.concavity:.3g}>"

    def _repr_svg_(self) -> str | None:
        if not 0 < 3 * sum(len(hull.faces) for hull in self) <= 2 * _views.MOST_POINTS:
            return None
        seen = (
            np.vstack([_views.on_host(h.vertices)[_views.on_host(h.faces)] for h in self]) @ _VIEW
        )
        owners = np.repeat(range(len(self)), [len(hull.faces) for hull in self])
        normals = np.cross(seen[:, 1] - seen[:, 0], seen[:, 2] - seen[:, 0])
        light = normals[:, 2] / np.linalg.norm(normals, axis=1).clip(1e-300)
        return _views.svg(
            seen[..., :2].reshape(-1, 2),
            (
                ([range(3 * t, 3 * t + 3)], _views.colour(owners[t], 40 + 40 * light[t]))
                for t in np.argsort(seen[..., 2].sum(axis=1))
                if light[t] > 0
            ),
        )


@dataclass(eq=False)
class Scene:
    hulls: list[Hulls]
    """By mesh, in its own frame."""
    touching: Indices
    """Pairs of links that are apart, but whose hulls the limits let touch."""

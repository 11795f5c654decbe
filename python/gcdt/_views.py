"""Pictures for notebooks."""

from collections.abc import Iterable
from typing import Any

import numpy as np

MOST_POINTS = 60_000  # beyond this a result shows only its summary, or the notebook would crawl
_SIDE = 480


def on_host(array: Any) -> np.ndarray:
    if hasattr(array, "cpu"):
        return np.asarray(array.cpu())
    return np.asarray(array.get() if hasattr(array, "get") else array)


def colour(number: int, lightness: float = 80) -> str:
    return f"hsl({(210 + 137 * int(number)) % 360},60%,{lightness:.0f}%)"


def svg(points: np.ndarray, shapes: Iterable[tuple[Iterable[Any], str]]) -> str:
    """A shape is its rings, as point numbers, and its colour. Later ones are on top."""
    finite = points[np.isfinite(points).all(axis=1)]
    low, high = (finite.min(0), finite.max(0)) if len(finite) else (np.zeros(2), np.ones(2))
    scale = _SIDE / (max(high - low) or 1)
    words = [
        f"{x:.1f},{y:.1f}" for x, y in ((points - [low[0], high[1]]) * [scale, -scale]).tolist()
    ]
    paths = "".join(
        f'<path fill="{fill}" d="'
        + "".join("M" + " ".join(words[i] for i in ring) + "Z" for ring in rings if len(ring))
        + '"/>'
        for rings, fill in shapes
    )
    width, height = ((high - low) * scale + 4).round().tolist()
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="-2 -2 {width} {height}" stroke="#345" stroke-width="0.4" stroke-linejoin="round" '
        f'fill-rule="evenodd">{paths}</svg>'
    )

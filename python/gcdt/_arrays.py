"""The caller's values, as C wants them."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Reals: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int32]
Array: TypeAlias = Any
"""NumPy's; or PyTorch's, CuPy's or JAX's if the call's first array was."""


class Error(ValueError):
    """The input was refused, or the device failed. The text names the cause."""


def reals(values: ArrayLike, name: str, *shape: int) -> Reals:
    """As doubles, each of which is exactly the value given. `shape` is that of one row."""
    given = _rows(values, name, shape)
    array = np.ascontiguousarray(given, np.float64)
    if array is given or given.dtype.itemsize <= (8 if given.dtype.kind == "f" else 4):
        return array
    if not np.array_equal(array, given.astype(np.longdouble), equal_nan=True):
        raise Error(f"{name} has values of {given.dtype} that doubles cannot hold")
    return array


def indices(values: ArrayLike, name: str, *shape: int) -> Indices:
    given = _rows(values, name, shape)
    if given.size > 0:
        few = given.ravel().tolist() if given.size < 100 else None  # NumPy takes longer to start
        low, high = (min(few), max(few)) if few else (given.min().item(), given.max().item())
        if not 0 <= low <= high < 2**31:
            raise Error(f"{name} must be from 0 to 2^31 - 1, not {low} to {high}")
    if given.dtype.kind == "f" and not np.array_equal(np.floor(given), given):
        raise Error(f"{name} must be whole numbers")
    return np.ascontiguousarray(given, np.int32)


def _rows(values: Any, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    if type(values) is not np.ndarray:
        if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
            raise Error(f"{name} has masked values")
        values = np.asarray(values.detach() if hasattr(values, "detach") else values)
    if values.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be real numbers, not {values.dtype}")
    if values.shape[1:] == shape and values.ndim > 0:
        return values
    refuse_shape(values.shape, name, shape)
    return values.reshape(0, *shape)


def refuse_shape(given: tuple[int, ...], name: str, row: tuple[int, ...]) -> None:
    """An empty list has any shape."""
    if given != (0,) and (not given or given[1:] != row):
        raise Error(f"{name} must have the shape ({', '.join(map(str, ('n', *row)))}), not {given}")


def count(value: int | None, name: str, least: int = 1, bits: int = 32) -> int:
    """A limit, as C takes it: None is 0."""
    if value is not None and not (least <= value < 2**bits and value == int(value)):
        raise Error(f"{name} must be a whole number from {least} up, or None, not {value}")
    return int(value or 0)


def number_of(choice: Any, choices: tuple[Any, ...], name: str) -> int:
    if choice not in choices:
        raise Error(f"{name} must be one of {', '.join(map(str, choices))}, not {choice!r}")
    return choices.index(choice)

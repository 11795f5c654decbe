"""What gcdt and cuacd share: their C libraries, contexts, and arrays as C wants them."""

import ctypes
import os
import threading
import weakref
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Device = int | Literal["cpu", "gpu"] | None
Reals: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int32]

_BEST, _CPU = -1, -2
_TYPES: dict[str, Any] = {
    "p": ctypes.c_void_p,
    "n": ctypes.c_size_t,
    "i": ctypes.c_int,
    "u": ctypes.c_uint32,
    "d": ctypes.c_double,
}


class Error(ValueError):
    """The input was refused, or the device failed. The text names the cause."""


def reals(values: ArrayLike, name: str, *shape: int) -> Reals:
    """As doubles, each of which is exactly the value given. `shape` is that of one row."""
    given = _rows(values, name, shape)
    array = np.ascontiguousarray(given, np.float64)
    may_round = given.dtype.itemsize > (8 if given.dtype.kind == "f" else 4)
    if may_round and not np.array_equal(array, given.astype(np.longdouble), equal_nan=True):
        raise Error(f"{name} has values of {given.dtype} that doubles cannot hold")
    return array


def indices(values: ArrayLike, name: str, *shape: int) -> Indices:
    given = _rows(values, name, shape)
    if given.size > 0 and not 0 <= given.min().item() <= given.max().item() < 2**31:
        raise Error(f"{name} must be from 0 to 2^31 - 1, not {given.min()} to {given.max()}")
    array = np.ascontiguousarray(given, np.int32)
    if given.dtype.kind == "f" and not np.array_equal(array, given):
        raise Error(f"{name} must be whole numbers")
    return array


def _rows(values: ArrayLike, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
    if np.ma.is_masked(values):
        raise Error(f"{name} has masked values")
    array = np.asarray(values)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be real numbers, not {array.dtype}")
    if array.shape == (0,):
        return array.reshape(0, *shape)
    if array.ndim == 0 or array.shape[1:] != shape:
        wanted = ", ".join(map(str, ("n", *shape)))
        raise Error(f"{name} must have the shape ({wanted}), not {array.shape}")
    return array


def count(value: int | None, name: str) -> int:
    """A limit, as C takes it: 0 sets none."""
    if value is not None and not (0 < value < 2**32 and value == int(value)):
        raise Error(f"{name} must be a whole number from 1 up, or None, not {value}")
    return int(value or 0)


def number_of(choice: str, choices: tuple[str, ...], name: str) -> int:
    if choice not in choices:
        raise Error(f"{name} must be one of {', '.join(choices)}, not {choice!r}")
    return choices.index(choice)


def address(array: NDArray[Any] | None) -> int | None:
    """The caller keeps the array alive."""
    return None if array is None else int(array.ctypes.data)


class Context:
    """One of a C library, for one thread. Calls release the GIL."""

    def __init__(self, library: "Library", device: int) -> None:
        self._calls = library.calls
        self._handle = self._calls["open"](device, None)
        if not self._handle:
            raise self._error()
        weakref.finalize(self, self._calls["close"], self._handle).atexit = False
        self.device: int = self._calls["device"](self._handle)

    def call(self, name: str, *arguments: object) -> None:
        """An array goes as its address."""
        words = [a.ctypes.data if isinstance(a, np.ndarray) else a for a in arguments]
        if self._calls[name](self._handle, *words):
            raise self._error()

    def counts_of(self, name: str, *arguments: object) -> list[int]:
        """For a call whose last argument takes counts."""
        counts = (ctypes.c_size_t * 5)()
        self.call(name, *arguments, counts)
        return counts[:]

    def _error(self) -> Error:
        return Error(self._calls["error"]().decode(errors="replace"))


class Library:
    """It keeps a context for each thread and device."""

    _has_used_gpu = False
    _best = _BEST

    def __init__(self, folder: Path, signatures: dict[str, str]) -> None:
        """A signature has a letter of _TYPES for each argument after the context."""
        self._path, self._signatures = folder / f"lib{folder.name}.so", signatures
        self._threads = threading.local()
        self.calls: dict[str, Any] = {}
        os.register_at_fork(after_in_child=self._after_fork)

    def context(self, device: Device) -> Context:
        contexts: dict[Device, Context] = vars(self._threads).setdefault("contexts", {})
        if device not in contexts:
            self.calls = self.calls or self._load()
            contexts[device] = Context(self, self._number_of(device))
            Library._has_used_gpu |= contexts[device].device != _CPU
        return contexts[device]

    def _load(self) -> dict[str, Any]:
        library = ctypes.CDLL(str(self._path))
        signatures = {name: "p" + letters for name, letters in self._signatures.items()}
        calls = {}
        for name, letters in {
            "open": "ip",
            "close": "p",
            "device": "p",
            "error": "",
            **signatures,
        }.items():
            calls[name] = library[f"{self._path.parent.name}_{name}"]
            calls[name].argtypes = [_TYPES[letter] for letter in letters]
        calls["open"].restype, calls["error"].restype = ctypes.c_void_p, ctypes.c_char_p
        return calls

    def _number_of(self, device: Device) -> int:
        if isinstance(device, int) and 0 <= device < 2**31:
            return device
        if device not in (None, "cpu", "gpu"):
            raise Error(f'the device must be "cpu", "gpu", a number or None, not {device!r}')
        return Library._best if device is None else (_CPU if device == "cpu" else 0)

    def _after_fork(self) -> None:
        """CUDA does not survive a fork, and the CPU gives the same results."""
        self._threads = threading.local()
        Library._best = _CPU if Library._has_used_gpu else _BEST

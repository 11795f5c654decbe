"""What gcdt and cuacd share: their C libraries, contexts and calls."""

import contextlib
import ctypes
import itertools
import os
import threading
import weakref
from collections.abc import Callable, Generator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np

from ._arrays import Array, Error, count, indices, reals, refuse_shape
from ._dlpack import Framework, gpu_of


class Progress(NamedTuple):
    stage: str
    """The last one that has ended."""
    done: int
    """Points that refinement has added, or meshes of a scene; else 0."""
    left: int
    """Triangles that still have work, or meshes."""


Device = int | Literal["cpu", "gpu"] | None
Listener = Callable[[Progress], object] | None

_CPU, _QUICKER = -2, -3
_KEPT_CONTEXTS = 4  # for each thread; every stream has its own
_DTYPES = {1: np.dtype(np.uint8), 4: np.dtype(np.int32), 8: np.dtype(np.float64)}
_TYPES: dict[str, Any] = {
    "p": ctypes.c_void_p,
    "s": ctypes.c_char_p,
    "n": ctypes.c_size_t,
    "i": ctypes.c_int,
    "u": ctypes.c_uint32,
    "d": ctypes.c_double,
    "v": None,
}
# The type of the result, and then those of the arguments.
_SHARED_CALLS = {
    "open_with": "pipun",
    "close": "vp",
    "trim": "ip",
    "device_name": "sp",
    "error": "s",
    "watch": "ippp",
    "array_size": "ipsp",
    "fetch_array": "ipsp",
    "figure": "spnp",
    "share_array": "pps",
    "convert_array": "pppn",
    "release_array": "vp",
}


def structure(members: str) -> Any:
    """A C structure, from words such as "n:point_count", whose letter is one of _TYPES."""
    fields = [(word[2:], _TYPES[word[0]]) for word in members.split()]
    return type("Structure", (ctypes.Structure,), {"_fields_": fields})


_Report = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(structure("p:user s:stage n:done n:left")))


def address(array: np.ndarray) -> int:
    try:  # the quicker way takes only arrays that can be written and are not empty
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
    except (TypeError, ValueError):
        return int(array.ctypes.data)


def _listen(state: SimpleNamespace) -> Generator[int, Any, None]:
    """Answers C's reports, and cancels the call if anything is raised meanwhile.

    Python handles a signal as soon as it runs again. A function would then not yet be in its `try`.
    """
    cancels = 0
    while True:
        try:
            while True:
                report = (yield cancels).contents
                cancels = 0
                if state.listener is not None:
                    state.listener(Progress(report.stage.decode(), report.done, report.left))
        except GeneratorExit:
            return
        except BaseException as raised:  # noqa: BLE001, since Context.fail raises it again
            # Whoever cleared this frame, as a part of the traceback, would end the generator.
            state.raised = raised.with_traceback(getattr(raised.__traceback__, "tb_next", None))
            cancels = 1


class Context:
    """One of a C library, for one thread. Calls release the GIL."""

    def __init__(self, library: "Library", device: int, stream: int | None) -> None:
        self.c, self.size = library.c, (ctypes.c_size_t * 3)()
        self.state = SimpleNamespace(listener=None, raised=None, is_busy=False)
        self.handle = self.c.open_with(device, stream, *library.limits) or self.fail()
        weakref.finalize(self, self.c.close, self.handle).atexit = False
        self._report: object = None
        if threading.current_thread() is threading.main_thread():  # no other gets Ctrl-C
            self.listen()

    def listen(self) -> None:
        if self._report is None:
            answers = _listen(self.state)
            next(answers)
            self._report = _Report(answers.send)
            self.c.watch(self.handle, self._report, None)

    def fail(self, subject: str = "") -> Any:
        raised, self.state.raised = self.state.raised, None
        raise raised or Error(subject + self.c.error().decode(errors="replace"))


class Library:
    """It keeps contexts for each thread."""

    def __init__(self, folder: Path, calls: dict[str, str]) -> None:
        self._folder, self._calls = folder, _SHARED_CALLS | calls
        self._threads, self._default = threading.local(), _QUICKER
        self.c: Any = None
        self.limits = (0, 0)
        os.register_at_fork(after_in_child=self._after_fork)

    def context(self, device: Device, stream: int | None = None) -> Context:
        own = self._threads.__dict__
        contexts: dict[object, Context] = own.setdefault("contexts", {})
        context = contexts.get((device, stream))
        if context is None:
            self.c = self.c or self._load()
            context = contexts[device, stream] = Context(self, self._number_of(device), stream)
            if len(contexts) > _KEPT_CONTEXTS:
                del contexts[next(iter(contexts))]
        if context.state.is_busy:
            raise Error("a call cannot start while another on this thread reports its progress")
        own["last"] = context
        return context

    def configure(self, *, threads: int | None = None, memory_limit: int | None = None) -> None:
        """Sets the CPU's threads, and the bytes that a thread may hold on a device; None is no limit.

        It also frees the memory that all threads keep between calls.
        """
        self.limits = (count(threads, "threads"), count(memory_limit, "memory_limit", bits=64))
        self._threads = threading.local()

    def statistics(self) -> dict[str, Any]:
        """Of this thread's last call: its device, times, memory and counts."""
        context: Context | None = getattr(self._threads, "last", None)
        if context is None:
            return {}
        figures, value = {"device": self.c.device_name(context.handle).decode()}, ctypes.c_double()
        for k in itertools.count():
            if (name := self.c.figure(context.handle, k, ctypes.byref(value))) is None:
                break
            figures[name.decode()] = int(value.value) if value.value.is_integer() else value.value
        return figures

    def _load(self) -> SimpleNamespace:
        library, calls = ctypes.CDLL(str(self._folder / f"lib{self._folder.name}.so")), {}
        for name, letters in self._calls.items():
            calls[name] = library[f"{self._folder.name}_{name}"]
            calls[name].restype, *calls[name].argtypes = (_TYPES[letter] for letter in letters)
        return SimpleNamespace(**calls)

    def _number_of(self, device: Device) -> int:
        if isinstance(device, int | np.integer) and 0 <= device < 2**31:
            return int(device)
        if device not in (None, "cpu", "gpu"):
            raise Error(f'the device must be "cpu", "gpu", a number or None, not {device!r}')
        return self._default if device is None else (_CPU if device == "cpu" else 0)

    def _after_fork(self) -> None:
        """CUDA does not survive a fork, whoever has used it, and the CPU gives the same results."""
        self._threads = threading.local()
        with contextlib.suppress(OSError):
            ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
            self._default = _CPU


class Call:
    """One call: it keeps the arguments alive, and gives results of the same kind as `lead`."""

    __slots__ = ("_framework", "_gpu", "_kept", "context")

    def __init__(self, library: Library, device: Device, lead: Any = None) -> None:
        self._kept: list[object] = []
        self._framework = framework = None if type(lead) is np.ndarray else Framework.of(lead)
        self._gpu = None if framework is None or framework.gpu is None else framework
        if self._gpu is None:
            self.context = library.context(device)
        elif device in (None, "gpu", self._gpu.gpu):
            self.context = library.context(self._gpu.gpu, self._gpu.stream)
        else:
            raise Error(f"the arrays are on GPU {self._gpu.gpu}, and the device is {device!r}")

    @property
    def is_on_gpu(self) -> bool:
        return self._gpu is not None

    def reals(self, values: Any, name: str, *shape: int) -> tuple[int | None, int]:
        """The address of the rows, and their number."""
        return self._rows(values, name, shape, 8)

    def indices(self, values: Any, name: str, *shape: int) -> tuple[int | None, int]:
        """For those whose range C checks."""
        return self._rows(values, name, shape, 4)

    def _rows(self, values: Any, name: str, row: tuple[int, ...], size: int) -> tuple[Any, int]:
        if type(values) is np.ndarray:
            is_ready = values.dtype is _DTYPES[size] and values.shape[1:] == row
            if is_ready and values.ndim > 0 and values.flags.c_contiguous:
                return self.keep(values)
        elif gpu_of(values) is not None:
            return self._convert(values, name, row, size)
        return self.keep((reals if size == 8 else indices)(values, name, *row))

    def keep(self, array: np.ndarray) -> tuple[int | None, int]:
        self._kept.append(array)
        return address(array), len(array)

    def address_of(self, record: Any) -> int:
        self._kept.append(record)
        return ctypes.addressof(record)

    def run(self, function: Any, progress: Listener, *arguments: object) -> None:
        context, state = self.context, self.context.state
        if progress is not None:
            context.listen()
        try:
            state.listener, state.is_busy = progress, True
            if function(context.handle, *arguments):
                context.fail()
        finally:
            state.listener, state.is_busy = None, False

    def rows(self, name: bytes) -> int:
        context = self.context
        if context.c.array_size(context.handle, name, context.size):
            context.fail()
        return int(context.size[0])

    def numpy(self, name: bytes) -> np.ndarray:
        """An array of the result, on the host."""
        context, rows = self.context, self.rows(name)
        columns = context.size[1]
        array = np.empty(rows if columns == 1 else (rows, columns), _DTYPES[context.size[2]])
        if rows > 0 and context.c.fetch_array(context.handle, name, address(array)):
            context.fail()
        return array

    def array(self, name: bytes) -> Array:
        if self._framework is None:
            return self.numpy(name)
        if self._gpu is None:
            return self._framework.adopt(self.numpy(name))
        c = self.context.c
        tensor = c.share_array(self.context.handle, name) or self.context.fail()
        return self._gpu.take(tensor, c.release_array)

    def _convert(self, values: Any, name: str, row: tuple[int, ...], size: int) -> tuple[Any, int]:
        if self._gpu is None:
            raise Error(f"{name} is on a GPU, so the call's first array must be there too")
        refuse_shape(tuple(values.shape), name, row)
        capsule, lent = self._gpu.lend(values)
        c = self.context.c
        tensor = c.convert_array(self.context.handle, lent, size) or self.context.fail(name + ": ")
        self._kept += [capsule, data := ctypes.c_void_p.from_address(tensor)]
        weakref.finalize(data, c.release_array, tensor).atexit = False
        return data.value, values.shape[0]

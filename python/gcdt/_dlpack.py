"""The arrays of PyTorch, CuPy, JAX and their like."""

import ctypes
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

_HOST, _CUDA, _CUDA_MANAGED = 1, 2, 13
_DEFAULT_STREAM = 1  # its number in both DLPack and CUDA
_UNUSED = b"dltensor"  # a capsule's name until it is taken
_pointer, _object, _text = ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
_new_capsule = ctypes.PYFUNCTYPE(_object, _pointer, _text, _pointer)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_is_named = ctypes.PYFUNCTYPE(ctypes.c_int, _object, _text)(("PyCapsule_IsValid", ctypes.pythonapi))
_content = ctypes.PYFUNCTYPE(_pointer, _object, _text)(("PyCapsule_GetPointer", ctypes.pythonapi))


def gpu_of(array: Any) -> int | None:
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return None
    kind, number = array.__dlpack_device__()
    return int(number) if kind in (_CUDA, _CUDA_MANAGED) else None


@dataclass
class _Offer:
    """A result that is complete, so no stream has to wait for it."""

    capsule: object
    gpu: int | None

    def __dlpack__(self, **_: object) -> object:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_HOST, 0) if self.gpu is None else (_CUDA, self.gpu)


class Framework:
    """That of one array, with its device and the stream that it works on now."""

    def __init__(self, module: Any, gpu: int | None) -> None:
        self._module, self.gpu, self.stream = module, gpu, _DEFAULT_STREAM
        if gpu is not None and module.__name__ == "torch":
            self.stream = module.cuda.current_stream(gpu).cuda_stream or self.stream
        if gpu is not None and module.__name__ == "cupy":
            self.stream = module.cuda.get_current_stream(gpu).ptr or self.stream

    @staticmethod
    def of(array: Any) -> "Framework | None":
        if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack__"):
            return None
        for kind in type(array).__mro__:
            if (home := kind.__module__.partition(".")[0]) in ("torch", "cupy"):
                return Framework(sys.modules[home], gpu_of(array))
        if hasattr(array, "__array_namespace__"):
            return Framework(array.__array_namespace__(), gpu_of(array))
        return None

    def lend(self, array: Any) -> tuple[object, int]:
        """A capsule, and the DLTensor that it keeps alive. The stream waits for its values."""
        plain = array.detach() if hasattr(array, "detach") else array
        capsule = plain.__dlpack__(stream=self.stream)
        return capsule, _content(capsule, _UNUSED)

    def adopt(self, array: Any) -> Any:
        if self._module.__name__ != "jax.numpy":
            return self._module.from_dlpack(array)
        jax = sys.modules["jax"]
        in_64_bits = jax.enable_x64 if hasattr(jax, "enable_x64") else jax.experimental.enable_x64
        with in_64_bits(True):  # or it would round doubles to floats
            return self._module.from_dlpack(array)

    def take(self, tensor: int, release: Callable[[int], None]) -> Any:
        """From a DLManagedTensor."""
        capsule = _new_capsule(tensor, _UNUSED, None)
        try:
            return self.adopt(_Offer(capsule, self.gpu))
        finally:
            if _is_named(capsule, _UNUSED):
                release(tensor)

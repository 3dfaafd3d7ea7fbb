#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""One gpumap buffer as a NumPy array, a CuPy array and a PyTorch tensor, with no copy.

Usage: tensors.py [LIBGPUMAP]

Exits with 4, after the NumPy part, if there is no GPU or CuPy or PyTorch is missing.
"""

from __future__ import annotations

import ctypes
import errno
import importlib
import math
import sys
import weakref
from typing import Any

import numpy as np

SKIPPED = 4


class Buffer:
    """Pinned memory. The arrays made from it keep it alive."""

    def __init__(self, library: ctypes.CDLL, shape: tuple[int, ...], dtype: str) -> None:
        self._library = library
        self._layout = {"shape": shape, "typestr": np.dtype(dtype).str}
        self._handle = ctypes.c_void_p()
        size = ctypes.c_size_t(math.prod(shape) * np.dtype(dtype).itemsize)
        self._check(library.gpumap_buf_alloc(size, None, ctypes.byref(self._handle)))
        weakref.finalize(self, library.gpumap_buf_free, self._handle).atexit = False

    def _check(self, result: int) -> None:
        if result < 0:
            raise OSError(-result, self._library.gpumap_last_error().decode())

    def device_pointer(self) -> int | None:
        """The address for kernels. The first call registers the buffer."""
        pointer = ctypes.c_void_p()
        self._check(self._library.gpumap_buf_device_ptr(self._handle, ctypes.byref(pointer)))
        return pointer.value

    @property
    def __array_interface__(self) -> dict[str, Any]:
        pointer = self._library.gpumap_buf_ptr(self._handle)
        return {**self._layout, "version": 3, "data": (pointer, False)}

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {**self._layout, "version": 2, "data": (self.device_pointer(), False)}


def load(path: str) -> ctypes.CDLL:
    library = ctypes.CDLL(path)
    library.gpumap_buf_ptr.restype = ctypes.c_void_p
    library.gpumap_last_error.restype = ctypes.c_char_p
    return library


def expect(holds: bool, what: str) -> None:
    if not holds:
        sys.exit(f"tensors.py: it is not so that {what}")
    print(what)


def main() -> int:
    try:
        library = load(sys.argv[1] if len(sys.argv) > 1 else "libgpumap.so.1")
    except OSError as error:
        sys.exit(f"tensors.py: {error}: pass the library's path")
    buffer = Buffer(library, (512, 512), "float32")
    start = np.arange(512 * 512, dtype="float32").reshape(512, 512)

    array = np.asarray(buffer)
    array[:] = start
    expect(np.array_equal(np.asarray(buffer), start), "NumPy writes the buffer in place")

    try:
        pointer = buffer.device_pointer()
        cupy, torch = importlib.import_module("cupy"), importlib.import_module("torch")
    except (OSError, ImportError) as error:
        if isinstance(error, OSError) and error.errno != errno.ENODEV:
            raise
        print(f"tensors.py: skipped the rest: {error}", file=sys.stderr)
        return SKIPPED

    on_cupy = cupy.asarray(buffer)
    tensor = torch.as_tensor(buffer, device="cuda")
    expect(on_cupy.data.ptr == tensor.data_ptr() == pointer, "CuPy and PyTorch copied nothing")

    on_cupy *= 2
    cupy.cuda.runtime.deviceSynchronize()
    tensor += 1
    torch.cuda.synchronize()
    expect(np.array_equal(array, 2 * start + 1), "NumPy sees what CuPy and then PyTorch computed")

    array[0, 0] = -5
    expect(float(on_cupy.min()) == tensor.min().item() == -5, "both see NumPy's write on the GPU")
    return 0


if __name__ == "__main__":
    sys.exit(main())

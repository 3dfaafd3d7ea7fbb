#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Allocates from known lines. ctypes lets go of the interpreter's lock, as PyTorch does."""

import ctypes
import sys
import threading

cuda = ctypes.CDLL("libcuda.so.1")
libc = ctypes.CDLL(None)
context = ctypes.c_void_p()


def allocate(size):
    cuda.cuCtxSetCurrent(context)
    assert not cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(size))


def twice():
    allocate(1)
    allocate(2)


def through_native_code():
    def compare(_a, _b):
        allocate(4)
        return 0

    callback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    libc.qsort((ctypes.c_int * 2)(), 2, 4, callback)


class Made:
    def __init__(self):
        allocate(8)


def generate():
    yield allocate(16)


def descend(depth):
    return descend(depth - 1) if depth else allocate(128)


assert not cuda.cuInit(0) and not cuda.cuCtxCreate_v2(ctypes.byref(context), 0, 0)
for _ in range(100):
    twice()
    Made()
through_native_code()
list(generate())
thread = threading.Thread(target=allocate, args=(32,))
thread.start()
thread.join()
# Each gets the memory of the one before.
for number in range(10):
    exec(compile("\n" * number + "allocate(64)", f'made;\n"\u00e9\u4e16{number % 5}', "exec"))
if sys.argv[1:] == ["deep"]:
    sys.setrecursionlimit(5000)
    descend(1100)

"""CUB's device-wide algorithms. nvcc builds each from cub.cu, and it runs on PyTorch's tensors and stream."""

import ctypes
import functools
import os
import subprocess

import torch

import machine
from registry import Unavailable, peer

TYPES = {torch.bfloat16: "__nv_bfloat16", torch.float32: "float", torch.int32: "int", torch.int64: "int64_t"}


@functools.lru_cache(maxsize=None)
def build(algorithm, key, value, chip):
    source, nvcc = os.path.join(os.path.dirname(__file__), "cub.cu"), machine.nvcc()
    library = f"{source}.{algorithm}.{key}.{value}.so"
    if not os.path.exists(library):
        choices = [f"-D{algorithm}", f"-DKEY_TYPE={key}", f"-DVALUE_TYPE={value}", f"-arch={chip}"]
        # PyPI's toolkit keeps its runtime here.
        runtime = "-L" + os.path.join(os.path.dirname(nvcc), "..", "lib")
        command = [nvcc, "-O3", "-std=c++17", "-shared", "-Xcompiler=-fPIC", *choices, runtime, source, "-o", library]
        built = subprocess.run(command, capture_output=True, text=True)
        if built.returncode:
            raise RuntimeError(f"nvcc failed: {built.stderr}")
    function = ctypes.CDLL(library).run
    function.argtypes = [ctypes.c_void_p] * 6 + [ctypes.c_int] * 2 + [ctypes.c_double] * 2 + [ctypes.c_void_p]
    return function


def run(algorithm, keys, keys_out, values=None, values_out=None, bins=0, low=0, high=0):
    chip = "sm_{}{}".format(*torch.cuda.get_device_capability())
    function = build(algorithm, TYPES[keys.dtype], "int" if values_out is None else TYPES[values_out.dtype], chip)
    pointers = [None if tensor is None else tensor.data_ptr() for tensor in (keys, keys_out, values, values_out)]
    size, stream = ctypes.c_size_t(), torch.cuda.current_stream().cuda_stream

    def call(scratch):
        status = function(scratch, ctypes.addressof(size), *pointers, keys.numel(), bins, low, high, stream)
        if status:
            raise RuntimeError(f"CUB gave the CUDA error {status}")

    call(None)
    scratch = keys.new_empty(max(size.value, 1), dtype=torch.uint8)
    call(scratch.data_ptr())


def cub(function):
    return peer("CUB", function.__name__, applies=lambda: machine.on_card() and not machine.is_amd)(function)


@cub
def sort(keys):
    result = torch.empty_like(keys)
    run("SORT_KEYS", keys, result)
    return result


@cub
def sort_pairs(keys, values):
    results = torch.empty_like(keys), torch.empty_like(values)
    run("SORT_PAIRS", keys, results[0], values, results[1])
    return results


@cub
def cumsum(x):
    if len(x) != 1 or x.dtype != torch.float32:
        raise Unavailable("it is used for one row of f32")
    result = torch.empty_like(x)
    run("INCLUSIVE_SUM", x, result)
    return result


@cub
def sum(x, axes):
    if len(axes) != x.dim() or x.dtype != torch.float32:
        raise Unavailable("it is used for whole tensors of f32")
    result = x.new_empty(1)
    run("SUM", x, result)
    return result


@cub
def select_above(x, bound):
    kept, count = torch.empty_like(x), x.new_empty(1, dtype=torch.int64)
    run("SELECT_ABOVE", x, kept, values_out=count, low=bound)
    return kept, count


@cub
def histogram(x, bins, low, high):
    counts = x.new_empty(bins, dtype=torch.int32)
    run("HISTOGRAM", x, None, values_out=counts, bins=bins, low=low, high=high)
    return counts

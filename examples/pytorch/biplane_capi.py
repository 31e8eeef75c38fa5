"""The part of Biplane's C library that launches kernels, through ctypes. It knows nothing of PyTorch.

BIPLANE_CAPI names the library, if the dynamic loader does not find it.
"""

import ctypes
import os
from ctypes import POINTER, byref, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p

BUFFER = 1


class Error(RuntimeError):
    """What the library said of a call that failed."""


class _Buffer(ctypes.Structure):
    """A BiplaneArgument whose value is a buffer."""

    _fields_ = [("type", c_uint32), ("address", c_uint64), ("bytes", c_uint64)]


class _KernelInfo(ctypes.Structure):
    _fields_ = [
        ("chip", c_char_p),
        ("block", c_uint32 * 3),
        ("plane_width", c_uint32),
        ("shared_bytes", c_uint64),
        ("parameters", c_void_p),
        ("parameter_count", c_size_t),
    ]


_library = ctypes.CDLL(os.environ.get("BIPLANE_CAPI", "libbiplane_capi.so"))
_library.biplane_last_error.restype = c_char_p


def _check(status, *_):
    if status != 0:
        raise Error(_library.biplane_last_error().decode())


def _function(name, *parameters):
    function = getattr(_library, f"biplane_{name}")
    function.argtypes, function.errcheck = parameters, _check
    return function


_device_open = _function("device_open", c_char_p, POINTER(c_void_p))
_bundle_open = _function("bundle_open", c_char_p, POINTER(c_void_p))
_kernel_open = _function("kernel_open", c_void_p, c_void_p, c_char_p, POINTER(c_void_p))
_kernel_info = _function("kernel_info", c_void_p, POINTER(_KernelInfo))
_launch = _function("launch", c_void_p, c_void_p, c_uint64, c_uint64, c_uint64, c_uint64, POINTER(_Buffer), c_size_t)
_allocate = _function("allocate", c_void_p, c_size_t, POINTER(c_uint64))

check = _function("check", c_void_p)
synchronize = _function("synchronize", c_void_p, c_void_p)
free = _function("free", c_void_p, c_uint64)
write = _function("write", c_void_p, c_uint64, c_void_p, c_size_t)
read = _function("read", c_void_p, c_void_p, c_uint64, c_size_t)


def _result(kind, function, *arguments):
    result = kind()
    function(*arguments, byref(result))
    return result


# Handles are never closed here: a graph may be replayed until the process ends.
def open_device(name):
    return _result(c_void_p, _device_open, name.encode())


def open_bundle(path):
    return _result(c_void_p, _bundle_open, os.fsencode(path))


def allocate(device, size):
    return _result(c_uint64, _allocate, device, size).value


class Kernel:
    """An entry point that takes only buffers, on one device."""

    def __init__(self, device, bundle, name):
        self._handle = _result(c_void_p, _kernel_open, device, bundle, name.encode())
        self._block = _result(_KernelInfo, _kernel_info, self._handle).block[0]

    def cover(self, stream, threads, buffers):
        """Queues at least so many threads. Each buffer is an address and a size in bytes."""
        arguments = (_Buffer * len(buffers))(*[(BUFFER, *buffer) for buffer in buffers])
        _launch(self._handle, stream, -(-threads // self._block), 1, 1, 0, arguments, len(buffers))

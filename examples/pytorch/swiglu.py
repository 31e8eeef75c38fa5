"""`swiglu(gate, up)` is `silu(gate) * up`, as a PyTorch custom operation whose kernels are Biplane's.

The kernels get the tensors' own memory, and run on PyTorch's current stream. BIPLANE_BUNDLE names the file that main.rs
wrote. With BIPLANE_DEVICE=sim:TARGET, tensors on the CPU are copied to that simulator, for tests with no card.
"""

import functools
import os

import torch
from torch import Tensor

import biplane_capi as biplane

_BUNDLE = biplane.open_bundle(os.environ.get("BIPLANE_BUNDLE", "swiglu.bundle"))
_SIMULATOR = os.environ.get("BIPLANE_DEVICE", "")
_DEVICE_TYPES = ["cuda", "cpu"] if _SIMULATOR.startswith("sim:") else ["cuda"]


@functools.cache
def _device(place):
    """Opening one allocates, so a device's first call must come before any capture, as warming up does anyway."""
    vendor = "hip" if torch.version.hip else "cuda"
    return biplane.open_device(_SIMULATOR if place.type == "cpu" else f"{vendor}:{place.index}")


@functools.cache
def _kernel(place, name, dtype):
    return biplane.Kernel(_device(place), _BUNDLE, f"{name}_{str(dtype).removeprefix('torch.')}")


def check(place):
    """Waits for a device, and raises what any kernel there would have panicked with."""
    place = torch.empty(0, device=place).device
    if place.type == "cuda":
        torch.cuda.synchronize(place)
    biplane.check(_device(place))


def _results(count, *inputs):
    first = inputs[0]
    for other in inputs[1:]:
        if (other.shape, other.dtype, other.device) != (first.shape, first.dtype, first.device):
            raise ValueError("swiglu takes tensors of one shape and type, on one device")
    return [first.new_empty(first.shape) for _ in range(count)]


def _run(name, count, *inputs):
    results, place = _results(count, *inputs), inputs[0].device
    # A tensor that is contiguous already is passed as it is, however it is aligned.
    tensors = [tensor.contiguous() for tensor in inputs] + results
    kernel, threads = _kernel(place, name, inputs[0].dtype), inputs[0].numel()
    if place.type == "cpu":
        _simulate(_device(place), kernel, threads, tensors, count)
    else:
        stream = torch.cuda.current_stream(place).cuda_stream
        kernel.cover(stream, threads, [(tensor.data_ptr(), tensor.nbytes) for tensor in tensors])
    return results


def _simulate(device, kernel, threads, tensors, count):
    buffers = [(biplane.allocate(device, tensor.nbytes), tensor.nbytes) for tensor in tensors]
    try:
        for tensor, (address, size) in zip(tensors[:-count], buffers):
            biplane.write(device, address, tensor.data_ptr(), size)
        kernel.cover(None, threads, buffers)
        biplane.synchronize(device, None)
        for tensor, (address, size) in zip(tensors[-count:], buffers[-count:]):
            biplane.read(device, tensor.data_ptr(), address, size)
    finally:
        for address, _ in buffers:
            biplane.free(device, address)


@torch.library.custom_op("biplane::swiglu", mutates_args=(), device_types=_DEVICE_TYPES)
def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return _run("swiglu", 1, gate, up)[0]


@torch.library.custom_op("biplane::swiglu_backward", mutates_args=(), device_types=_DEVICE_TYPES)
def _backward(slope: Tensor, gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    return tuple(_run("swiglu_backward", 2, slope, gate, up))


# What torch.compile traces in their place.
swiglu.register_fake(lambda gate, up: _results(1, gate, up)[0])
_backward.register_fake(lambda slope, gate, up: tuple(_results(2, slope, gate, up)))

swiglu.register_autograd(
    lambda ctx, slope: _backward(slope, *ctx.saved_tensors),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
)

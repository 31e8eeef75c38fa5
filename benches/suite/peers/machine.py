"""Where the peers run, and with which of PyTorch's settings."""

import contextlib
import fcntl
import os
import re
import shutil
import subprocess

import torch

from registry import Unavailable

# With no card, the peers are only checked.
device = torch.device("cpu")
is_amd = torch.version.hip is not None
has_turn = False


def on_card():
    return device.type == "cuda"


@contextlib.contextmanager
def turn():
    """Waits until no other process of the suite runs a clock on the card. It can also mark a function."""
    global has_turn
    if has_turn or not on_card():
        yield
        return
    with open(os.environ["BIPLANE_SUITE_CLOCK"]) as clock:
        fcntl.flock(clock, fcntl.LOCK_EX)
        has_turn = True
        try:
            yield
            torch.cuda.synchronize()
        finally:
            has_turn = False


def choose(card):
    """Takes a name such as cuda:0 or hip:1. ROCm's PyTorch calls its cards cuda too."""
    global device
    if card is None or on_card():
        return
    driver, number = card.split(":")[:2]
    if not torch.cuda.is_available() or (driver == "hip") != is_amd:
        raise Unavailable(f"PyTorch {torch.__version__} cannot use {card}")
    device = torch.device("cuda", int(number))
    torch.cuda.set_device(device)
    # A graph cannot be captured on the default stream, and libraries keep a workspace for each stream.
    torch.cuda.set_stream(torch.cuda.Stream())
    torch.backends.cudnn.benchmark = True
    # Our f32 stays f32. PyTorch's products do too by default, but not its convolutions.
    torch.backends.cudnn.allow_tf32 = False
    # torch.compile picks its kernels by this clock.
    from torch._inductor.runtime.benchmarking import benchmarker

    benchmarker.benchmark_gpu = turn()(benchmarker.benchmark_gpu)


def compiled(function):
    """For one case's shapes, with its kernels tuned. The clock replays a graph of it, as for every side."""
    torch.compiler.reset()
    if on_card():
        return torch.compile(function, dynamic=False, options={"coordinate_descent_tuning": True})
    # This traces it as for a card, and spares a C++ compiler.
    return torch.compile(function, dynamic=False, backend="aot_eager")


def nvcc():
    path = shutil.which("nvcc") or shutil.which("nvcc", path=os.path.join(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin"))
    if not path:
        raise Unavailable("nvcc is neither on the path nor in CUDA_HOME")
    return path


def libraries(card):
    """For each, a function that gives its version."""

    def pytorch():
        choose(card)
        return torch.__version__

    def triton():
        import triton

        return triton.__version__

    def cub():
        printed = subprocess.run([nvcc(), "--version"], capture_output=True, text=True, check=True).stdout
        return "of CUDA " + re.search(r"release ([\d.]+)", printed)[1]

    found = {"PyTorch": pytorch, "Triton": triton}
    if card and torch.cuda.is_available():
        found["MIOpen" if is_amd else "cuDNN"] = lambda: str(torch.backends.cudnn.version())
        found["ROCm" if is_amd else "cuBLAS"] = lambda: torch.version.hip or f"of CUDA {torch.version.cuda}"
    if card and not card.startswith("hip"):
        found["CUB"] = cub
    return found

"""Triton's kernels are tuned on a card. With none, each takes its first configuration, and is interpreted or compiled."""

import functools
import importlib.util
import math
import os
import time
import types

import torch

import machine
import registry
import tensors

HAS_TRITON = importlib.util.find_spec("triton") is not None
if HAS_TRITON:
    import triton
    import triton.language as tl
else:
    # Enough to define the kernels, so that their peers are listed as missing.
    triton, tl = types.SimpleNamespace(jit=lambda function: function), types.SimpleNamespace(constexpr=None)

# While kernels are only compiled: for which target, and what came of it.
compiling = None
first_seconds = {}


def is_amd():
    return compiling.target.backend == "hip" if compiling else machine.is_amd


def has_tma():
    if compiling:
        return not is_amd() and compiling.target.arch >= 90
    return not machine.on_card() or not is_amd() and torch.cuda.get_device_capability()[0] >= 9


def processors():
    return torch.cuda.get_device_properties(machine.device).multi_processor_count if machine.on_card() else 132


def allow_descriptors(device):
    """Kernels that make tensor descriptors need scratch memory."""
    triton.set_allocator(lambda size, *_: torch.empty(size, dtype=torch.int8, device=device))


def config(values):
    launch = {name: value for name, value in values.items() if name.startswith("num_")}
    return triton.Config({name: value for name, value in values.items() if name not in launch}, **launch)


def bench(call, quantiles):
    """Triton's own, for a quarter of its usual time."""
    call()  # This compiles it.
    with machine.turn():
        return importlib.import_module("triton.testing").do_bench(call, warmup=5, rep=25, quantiles=quantiles)


class Tuned:
    def __init__(self, function, configs, options):
        self.kernel, self.configs, self.options, self.autotuners = triton.jit(function), configs, options, {}

    def __getitem__(self, grid):
        return functools.partial(self.launch, grid)

    def launch(self, grid, *arguments, **constants):
        key = tuple(constants.items())
        if machine.on_card():
            if key not in self.autotuners:
                configs = [config(values) for values in self.configs(**constants)]
                self.autotuners[key] = triton.autotune(configs, do_bench=bench, **self.options)(self.kernel)
            self.autotuners[key][grid](*arguments, **constants)
            return
        constants.update(config(self.configs(**constants)[0]).all_kwargs())
        if compiling:
            start = time.perf_counter()
            kernel = self.kernel.warmup(*arguments, grid=grid, **constants)
            # A kernel that an earlier case compiled comes from Triton's memory.
            compiling.kernels[kernel.hash] = kernel, first_seconds.setdefault(kernel.hash, time.perf_counter() - start)
        else:
            self.kernel[grid](*arguments, **constants)


def tuned(configs, *key, **options):
    """In place of triton.autotune and triton.jit.

    configs: takes a launch's constants, and gives a list of dicts, the likeliest first.
    key: the other arguments whose change calls for tuning again.
    """
    return lambda function: Tuned(function, configs, {"key": list(key), **options})


def warps_for(elements):
    """The numbers of warps that leave each thread from 4 to 128 of a block's elements, those nearest to 16 first."""
    lanes = 64 if is_amd() else 32
    counts = [count for count in (1, 2, 4, 8, 16, 32) if count * lanes <= 1024 and 4 <= elements / (count * lanes) <= 128]
    counts.sort(key=lambda count: abs(math.log2(elements / (16.1 * count * lanes))))
    return [{"num_warps": count} for count in counts[:4] or [1]]


def triton_peer(*operations, name="Triton", **options):
    def register(function):
        @functools.wraps(function)
        def run(**arguments):
            if not HAS_TRITON:
                raise registry.Unavailable("Triton is not installed")
            if not machine.on_card() and not compiling:
                # The interpreter has no arithmetic in bf16.
                narrow = [name for name, value in arguments.items() if getattr(value, "dtype", None) == torch.bfloat16]
                arguments.update((name, arguments[name].float()) for name in narrow)
            return function(**arguments)

        registry.peer(name, *operations, **options)(run)
        return function

    return register


def compile_only(case, chip, folder):
    """The clock stops at the PTX or the code object, as ours does. Gives None if the case has no Triton form."""
    global compiling
    if not HAS_TRITON:
        raise registry.Unavailable("Triton is not installed")
    from triton.backends.compiler import GPUTarget
    from triton.compiler.compiler import make_backend
    from triton.runtime.cache import triton_key

    if chip.startswith("gfx"):
        target = GPUTarget("hip", chip, 64 if chip.startswith("gfx9") else 32)
    else:
        target = GPUTarget("cuda", int(chip[3:].rstrip("a")), 32)
    os.environ.update(TRITON_CACHE_DIR=os.path.join(folder, "cache"), TRITON_DISABLE_LINE_INFO="1", TRITON_ALWAYS_COMPILE="1")
    no_card = {"get_current_device": lambda: chip, "get_current_stream": lambda _: 0, "get_current_target": lambda: target}
    triton.runtime.driver.set_active(types.SimpleNamespace(**no_card))
    backend = make_backend(target)
    type(backend).make_cubin = lambda *_: b""
    triton_key(), backend.hash()

    compiling = types.SimpleNamespace(target=target, kernels={})
    forms = [peer for name, peer in registry.PEERS[case["operation"]].items() if name.startswith("Triton") and peer.applies()]
    if not forms:
        return None
    blank = lambda tensor: torch.empty(tensor["shape"], dtype=tensors.TYPES[tensor["element"]], device="meta")
    arguments = {tensor["name"]: blank(tensor) for tensor in case["inputs"]}
    # The later ones are more particular to the target, and may not take the case.
    for form in reversed(forms):
        try:
            form.function(**form.prepare({**arguments, **case["parameters"]}))
            break
        except registry.Unavailable:
            if form is forms[0]:
                raise

    found = []
    for number, (kernel, seconds) in enumerate(compiling.kernels.values()):
        extension = "hsaco" if is_amd() else "ptx"
        path, code = os.path.join(folder, f"triton{number}.{extension}"), kernel.asm[extension]
        with open(path, "wb") as file:
            file.write(code.encode() if isinstance(code, str) else code)
        found.append({"name": kernel.name, "seconds": seconds, "path": path})
    return found

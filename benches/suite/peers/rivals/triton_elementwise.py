"""Elementwise work in Triton."""

import torch

from tuning import tl, triton, triton_peer, tuned


def configs(**_):
    return [{"BLOCK": block, "num_warps": warps} for block, warps in [(1024, 4), (2048, 4), (4096, 8), (512, 2)]]


@tuned(configs, "n")
def each(x, other, y, n, FUNCTION: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at, at < n).to(tl.float32)
    if other is None:
        tl.store(y + at, FUNCTION(values), at < n)
    else:
        tl.store(y + at, FUNCTION(values, tl.load(other + at, at < n).to(tl.float32)), at < n)


def apply(function, x, other=None):
    y = torch.empty_like(x)
    each[lambda tile: (triton.cdiv(x.numel(), tile["BLOCK"]),)](x, other, y, x.numel(), FUNCTION=function)
    return y


@triton.jit
def gate(x, up):
    return x * tl.sigmoid(x) * up


@triton.jit
def by_erf(x):
    return 0.5 * x * (1.0 + tl.erf(0.7071067811865476 * x))


@triton.jit
def by_tanh(x):
    return x * tl.sigmoid(1.5957691216057308 * (x + 0.044715 * x * x * x))


triton_peer("swiglu")(lambda x, up: apply(gate, x, up))
triton_peer("gelu")(lambda x: apply(by_erf, x))
triton_peer("gelu_tanh")(lambda x: apply(by_tanh, x))


@tuned(configs, "n", restore_value=["y"])
def add_scaled(x, y, a, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(y + at, at < n) + a * tl.load(x + at, at < n), at < n)


@triton_peer("sample_saxpy")
def sample_saxpy(x, y, a):
    add_scaled[lambda tile: (triton.cdiv(len(x), tile["BLOCK"]),)](x, y, a, len(x))
    return y

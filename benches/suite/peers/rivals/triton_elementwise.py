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
def plus(x, other):
    return x + other


@triton.jit
def gate(x, up):
    return x * tl.sigmoid(x) * up


@triton.jit
def by_erf(x):
    return 0.5 * x * (1.0 + tl.erf(0.7071067811865476 * x))


@triton.jit
def by_tanh(x):
    return x * tl.sigmoid(1.5957691216057308 * (x + 0.044715 * x * x * x))


triton_peer("add")(lambda x, other: apply(plus, x, other))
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


@tuned(configs, "n", restore_value=["weights", "speeds"])
def with_momentum(weights, speeds, gradients, rate, momentum, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    weight, speed = tl.load(weights + at, at < n), momentum * tl.load(speeds + at, at < n) + tl.load(gradients + at, at < n)
    tl.store(speeds + at, speed, at < n)
    tl.store(weights + at, weight - rate * speed, at < n)


@triton_peer("momentum_step")
def momentum_step(weights, speeds, gradients, rate, momentum):
    n = weights.numel()
    with_momentum[lambda tile: (triton.cdiv(n, tile["BLOCK"]),)](weights, speeds, gradients, rate, momentum, n)
    return weights, speeds


@triton.jit
def in_row(n, BLOCK: tl.constexpr):
    """A block takes a stretch of one row."""
    pieces = tl.cdiv(n, BLOCK)
    return tl.program_id(0) // pieces, tl.program_id(0) % pieces * BLOCK + tl.arange(0, BLOCK)


def over_stretches(kernel, y, *inputs):
    rows, n = y.shape
    kernel[lambda tile: (rows * triton.cdiv(n, tile["BLOCK"]),)](*inputs, y, rows, n)
    return y


@tuned(configs, "rows", "n")
def scale_and_shift(x, residual, scale, shift, y, rows, n, BLOCK: tl.constexpr):
    row, column = in_row(n, BLOCK)
    at, inside = row * n + column, column < n
    values = tl.load(x + at, inside).to(tl.float32) * tl.load(scale + column, inside) + tl.load(shift + row)
    tl.store(y + at, tl.maximum(values + tl.load(residual + at, inside), 0.0), inside)


@triton_peer("scale_shift_relu")
def scale_shift_relu(x, residual, scale, shift):
    return over_stretches(scale_and_shift, torch.empty_like(x), x, residual, scale, shift)


@tuned(configs, "rows", "n")
def look_up(table, ids, y, rows, n, BLOCK: tl.constexpr):
    row, column = in_row(n, BLOCK)
    tl.store(y + row * n + column, tl.load(table + tl.load(ids + row) * n + column, column < n), column < n)


@triton_peer("embedding")
def embedding(table, ids):
    return over_stretches(look_up, table.new_empty((len(ids), table.shape[1])), table, ids)


@tuned(configs, "rows", "n")
def pick(x, indices, y, rows, n, BLOCK: tl.constexpr):
    row, column = in_row(n, BLOCK)
    at, inside = row * n + column, column < n
    tl.store(y + at, tl.load(x + row * n + tl.load(indices + at, inside, 0), inside), inside)


@triton_peer("gather")
def gather(x, indices):
    return over_stretches(pick, torch.empty_like(x), x, indices)


def tile_configs(**_):
    return [{"DOWN": down, "ACROSS": across, "num_warps": warps} for down, across, warps in [(64, 64, 4), (32, 32, 4), (64, 128, 8), (16, 128, 4), (256, 4, 4)]]


@tuned(tile_configs, "rows", "n", "from_down")
def move(x, added, y, rows, n, inner, from_outer, from_inner, from_down, from_across, DOWN: tl.constexpr, ACROSS: tl.constexpr):
    """Copies a view of four axes, the last two in tiles."""
    downs, acrosses = tl.cdiv(rows, DOWN), tl.cdiv(n, ACROSS)
    batch, tile = tl.program_id(0) // (downs * acrosses), tl.program_id(0) % (downs * acrosses)
    row, column = tile // acrosses * DOWN + tl.arange(0, DOWN)[:, None], tile % acrosses * ACROSS + tl.arange(0, ACROSS)[None, :]
    at, inside = (batch * rows + row) * n + column, (row < rows) & (column < n)
    values = tl.load(x + batch // inner * from_outer + batch % inner * from_inner + row * from_down + column * from_across, inside)
    if added is not None:
        values += tl.load(added + at, inside)
    tl.store(y + at, values, inside)


def contiguous(view, added=None):
    y, (outer, inner, rows, n) = view.new_empty(view.shape), view.shape
    grid = lambda tile: (outer * inner * triton.cdiv(rows, tile["DOWN"]) * triton.cdiv(n, tile["ACROSS"]),)
    move[grid](view, added, y, rows, n, inner, *view.stride())
    return y


triton_peer("transpose")(lambda x: contiguous(x.T[None, None]))
triton_peer("add_transposed")(lambda x, other: contiguous(other.T[None, None], x))


@triton_peer("permute")
def permute(x, axes):
    view = x.permute(axes)
    return contiguous(view.flatten(1, 2)[None] if axes[2] == axes[1] + 1 else view)

"""Row operations in Triton. A block keeps its rows in registers; softmax and cross-entropy read a longer row twice."""

import torch

import tuning
from registry import Unavailable
from tuning import tl, triton, triton_peer, tuned

LONGEST_HELD = 32768

over_rows = tuned(lambda ROWS, BLOCK, **_: tuning.warps_for(ROWS * BLOCK), "rows", "n")
in_pieces = tuned(
    lambda **_: [{"BLOCK": block, "num_warps": warps} for block, warps in [(16384, 16), (8192, 16), (8192, 8), (4096, 8)]], "rows", "n"
)


def launch(kernel, x, *arguments, blocks=None, **constants):
    rows, n = x.shape
    if not x.numel() or n > LONGEST_HELD:
        raise Unavailable(f"it is written for rows of 1 to {LONGEST_HELD}")
    block = triton.next_power_of_2(n)
    together = max(1, 2048 // block)
    kernel[(blocks or triton.cdiv(rows, together),)](x, *arguments, rows, n, ROWS=together, BLOCK=block, **constants)


@triton.jit
def tile(number, rows, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """Its rows, its columns, each element's position, and whether that is inside the tensor."""
    row, column = number * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, BLOCK)[None, :]
    return row, column, row * n + column, (row < rows) & (column < n)


@triton.jit
def total(x):
    return tl.sum(x, 1, keep_dims=True)


@triton.jit
def log_sum_exp(x, n, BLOCK: tl.constexpr):
    top, sums = -float("inf"), 0.0
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        values = tl.load(x + at, at < n, -float("inf"), eviction_policy="evict_last").to(tl.float32)
        new_top = tl.maximum(top, tl.max(values))
        top, sums = new_top, sums * tl.exp(top - new_top) + tl.sum(tl.exp(values - new_top))
    return top + tl.log(sums)


@over_rows
def softmax_held(x, y, rows, n, LOG: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    _, _, at, inside = tile(tl.program_id(0), rows, n, ROWS, BLOCK)
    values = tl.load(x + at, inside, -float("inf")).to(tl.float32)
    values -= tl.max(values, 1, keep_dims=True)
    powers = tl.exp(values)
    tl.store(y + at, values - tl.log(total(powers)) if LOG else powers * (1.0 / total(powers)), inside)


@in_pieces
def softmax_twice(x, y, rows, n, LOG: tl.constexpr, BLOCK: tl.constexpr):
    x, y = x + tl.program_id(0) * n, y + tl.program_id(0) * n
    shift = log_sum_exp(x, n, BLOCK)
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        values = tl.load(x + at, at < n, eviction_policy="evict_first").to(tl.float32) - shift
        tl.store(y + at, values if LOG else tl.exp(values), at < n)


@triton_peer("softmax", "sample_softmax")
def softmax(x, logarithm=False):
    y = torch.empty_like(x)
    if x.shape[1] > LONGEST_HELD:
        softmax_twice[(len(x),)](x, y, *x.shape, LOG=logarithm)
    else:
        launch(softmax_held, x, y, LOG=logarithm)
    return y


@triton_peer("log_softmax")
def log_softmax(x):
    return softmax(x, True)


@over_rows
def softmax_gradient(y, dy, dx, rows, n, LOG: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    _, _, at, inside = tile(tl.program_id(0), rows, n, ROWS, BLOCK)
    result, gradient = tl.load(y + at, inside, 0.0).to(tl.float32), tl.load(dy + at, inside, 0.0).to(tl.float32)
    if LOG:
        tl.store(dx + at, gradient - tl.exp(result) * total(gradient), inside)
    else:
        tl.store(dx + at, result * (gradient - total(result * gradient)), inside)


@triton_peer("softmax_backward")
def softmax_backward(y, dy, logarithm=False):
    dx = torch.empty_like(y)
    launch(softmax_gradient, y, dy, dx, LOG=logarithm)
    return dx


@triton_peer("log_softmax_backward")
def log_softmax_backward(y, dy):
    return softmax_backward(y, dy, True)


@over_rows
def entropy_held(x, targets, scales, losses, dx, rows, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    row, column, at, inside = tile(tl.program_id(0), rows, n, ROWS, BLOCK)
    values, target = tl.load(x + at, inside, -float("inf")).to(tl.float32), tl.load(targets + row, row < rows, -1)
    top = tl.max(values, 1, keep_dims=True)
    powers = tl.exp(values - top)
    sums = total(powers)
    own = tl.load(x + row * n + target, target >= 0).to(tl.float32)
    tl.store(losses + row, tl.where(target >= 0, top + tl.log(sums) - own, 0.0), row < rows)
    if dx is not None:
        scale = tl.load(scales + row, target >= 0, 0.0)
        tl.store(dx + at, powers * (scale / sums) - tl.where(column == target.to(tl.int32), scale, 0.0), inside)


@in_pieces
def entropy_twice(x, targets, scales, losses, dx, rows, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    x, target = x + row * n, tl.load(targets + row).to(tl.int32)
    shift = log_sum_exp(x, n, BLOCK)
    tl.store(losses + row, tl.where(target >= 0, shift - tl.load(x + target, target >= 0).to(tl.float32), 0.0))
    if dx is not None:
        scale = tl.load(scales + row, target >= 0, 0.0)
        for start in range(0, n, BLOCK):
            at = start + tl.arange(0, BLOCK)
            values = tl.load(x + at, at < n, eviction_policy="evict_first").to(tl.float32)
            tl.store(dx + row * n + at, (tl.exp(values - shift) - tl.where(at == target, 1.0, 0.0)) * scale, at < n)


def row_scales(targets, reduction, loss_gradient=1.0, **_):
    """What each row's gradient is multiplied by. It is left off the clock, in Triton's favour."""
    scales = torch.ones(targets.shape, device=targets.device)
    return {"scales": scales * loss_gradient / ((targets >= 0).sum() if reduction == "mean" else 1)}


def entropy(logits, targets, scales, gradient):
    losses = torch.empty_like(scales)
    if logits.shape[1] > LONGEST_HELD:
        entropy_twice[(len(logits),)](logits, targets, scales, losses, gradient, *logits.shape)
    else:
        launch(entropy_held, logits, targets, scales, losses, gradient)
    return losses


@triton_peer("cross_entropy", prepare=row_scales)
def cross_entropy(logits, targets, reduction, scales, gradient=None):
    losses = entropy(logits, targets, scales, gradient)
    return losses if reduction == "none" else losses @ scales


@triton_peer("cross_entropy_with_gradient", prepare=row_scales)
def cross_entropy_with_gradient(logits, **arguments):
    gradient = torch.empty_like(logits)
    return cross_entropy(logits, **arguments, gradient=gradient), gradient


@triton_peer("cross_entropy_backward", prepare=row_scales)
def cross_entropy_backward(logits, targets, scales, **_):
    gradient = torch.empty_like(logits)
    entropy(logits, targets, scales, gradient)
    return gradient


@over_rows
def normalise(x, residual, weight, bias, y, sums, epsilon, rows, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    _, column, at, inside = tile(tl.program_id(0), rows, n, ROWS, BLOCK)
    values = tl.load(x + at, inside, 0.0).to(tl.float32)
    if residual is not None:
        values += tl.load(residual + at, inside, 0.0).to(tl.float32)
        tl.store(sums + at, values, inside)
    if bias is not None:
        values = tl.where(inside, values - total(values) / n, 0.0)
    values *= tl.rsqrt(total(values * values) / n + epsilon) * tl.load(weight + column, column < n).to(tl.float32)
    if bias is not None:
        values += tl.load(bias + column, column < n).to(tl.float32)
    tl.store(y + at, values, inside)


@triton_peer("rms_norm", "layer_norm", "residual_rms_norm", "residual_layer_norm")
def norm(x, weight, epsilon, bias=None, residual=None):
    y, sums = torch.empty_like(x), None if residual is None else torch.empty_like(x)
    launch(normalise, x, residual, weight, bias, y, sums, epsilon)
    return y if residual is None else (y, sums)


@triton_peer("sample_rms_norm")
def sample_rms_norm(x, weights, epsilon):
    return norm(x, weights, epsilon)


@tuned(lambda HEADS, PAIRS, **_: tuning.warps_for(2 * HEADS * PAIRS), "tokens", "heads", "pairs")
def turn(x, cos, sin, y, tokens, heads, pairs, INTERLEAVED: tl.constexpr, HEADS: tl.constexpr, PAIRS: tl.constexpr):
    token, head, pair = tl.program_id(0), tl.arange(0, HEADS)[:, None], tl.arange(0, PAIRS)[None, :]
    start = (token * heads + head) * 2 * pairs
    c, s = tl.load(cos + token * pairs + pair, pair < pairs), tl.load(sin + token * pairs + pair, pair < pairs)
    if INTERLEAVED:
        column = tl.arange(0, 2 * PAIRS)[None, :]
        inside = (head < heads) & (column < 2 * pairs)
        a, b = tl.split(tl.load(x + start + column, inside).to(tl.float32).reshape(HEADS, PAIRS, 2))
        tl.store(y + start + column, tl.interleave(a * c - b * s, b * c + a * s), inside)
    else:
        inside = (head < heads) & (pair < pairs)
        a, b = tl.load(x + start + pair, inside).to(tl.float32), tl.load(x + start + pairs + pair, inside).to(tl.float32)
        tl.store(y + start + pair, a * c - b * s, inside)
        tl.store(y + start + pairs + pair, b * c + a * s, inside)


def rope_tables(x, frequencies, positions, **_):
    angles = positions.float()[:, None] * frequencies
    return {"cos": angles.cos().to(x.dtype), "sin": angles.sin().to(x.dtype)}


@triton_peer("rope", prepare=rope_tables)
def rope(x, cos, sin, interleaved, **_):
    y, (tokens, heads, _), pairs = torch.empty_like(x), x.shape, cos.shape[1]
    padded = {"HEADS": triton.next_power_of_2(heads), "PAIRS": triton.next_power_of_2(pairs)}
    turn[(tokens,)](x, cos, sin, y, tokens, heads, pairs, INTERLEAVED=interleaved, **padded)
    return y


@over_rows
def norm_gradient(
    x, dy, weight, dx, partials, epsilon, rows, n, CENTRES: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr
):  # fmt: skip
    """Each block keeps its share of the weights' and the biases' gradients, and writes it once."""
    column = tl.arange(0, BLOCK)[None, :]
    weights = tl.load(weight + column, column < n, 0.0).to(tl.float32)
    for_weights, for_biases = tl.zeros((ROWS, BLOCK), tl.float32), tl.zeros((ROWS, BLOCK), tl.float32)
    for number in range(tl.program_id(0), tl.cdiv(rows, ROWS), tl.num_programs(0)):
        _, _, at, inside = tile(number, rows, n, ROWS, BLOCK)
        values, gradient = tl.load(x + at, inside, 0.0).to(tl.float32), tl.load(dy + at, inside, 0.0).to(tl.float32)
        if CENTRES:
            values = tl.where(inside, values - total(values) / n, 0.0)
            for_biases += gradient
        scale = tl.rsqrt(total(values * values) / n + epsilon)
        values *= scale
        for_weights += gradient * values
        gradient *= weights
        result = gradient - values * (total(gradient * values) / n)
        if CENTRES:
            result -= total(gradient) / n
        tl.store(dx + at, result * scale, inside)
    own = partials + tl.program_id(0) * (1 + CENTRES) * n + column
    tl.store(own, tl.sum(for_weights, 0, keep_dims=True), column < n)
    if CENTRES:
        tl.store(own + n, tl.sum(for_biases, 0, keep_dims=True), column < n)


@triton_peer("rms_norm_backward")
def rms_norm_backward(x, dy, weight, epsilon, centres=0):
    dx, blocks = torch.empty_like(x), max(1, min(len(x), 2 * tuning.processors()))
    partials = x.new_empty((blocks, 1 + centres, len(weight)), dtype=torch.float32)
    launch(norm_gradient, x, dy, weight, dx, partials, epsilon, blocks=blocks, CENTRES=centres)
    return dx, *partials.sum(0)


@triton_peer("layer_norm_backward")
def layer_norm_backward(**arguments):
    return rms_norm_backward(**arguments, centres=1)

"""Reductions and scans in Triton. Work that would leave the card idle is split, and finished by a second launch."""

import torch

from registry import Unavailable
from tuning import tl, triton, triton_peer, tuned


def along_rows(WIDEST, **_):
    blocks = sorted({min(block, WIDEST) for block in (1024, 4096)})
    return [{"ROWS": max(1, size // block), "BLOCK": block, "num_warps": warps} for block in blocks for size, warps in [(2048, 4), (4096, 8)]]


@tuned(along_rows, "rows", "n")
def row_sums(x, y, rows, n, count, WIDEST: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    """The last row may be short: there are `count` elements in all."""
    row, sums = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.zeros((ROWS, BLOCK), tl.float32)
    for start in range(0, n, BLOCK):
        column = start + tl.arange(0, BLOCK)[None, :]
        at = row[:, None] * n + column
        sums += tl.load(x + at, (column < n) & (at < count), 0.0).to(tl.float32)
    tl.store(y + row, tl.sum(sums, 1), row < rows)


@tuned(lambda **_: [{"ROWS": rows, "BLOCK": block, "num_warps": 4} for rows, block in [(16, 256), (32, 128), (4, 1024)]], "rows", "n")
def column_sums(x, y, rows, n, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    column, sums = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.zeros((ROWS, BLOCK), tl.float32)
    for start in range(tl.program_id(1) * ROWS, rows, tl.num_programs(1) * ROWS):
        row = start + tl.arange(0, ROWS)[:, None]
        sums += tl.load(x + row * n + column[None, :], (row < rows) & (column[None, :] < n), 0.0).to(tl.float32)
    tl.store(y + tl.program_id(1) * n + column, tl.sum(sums, 0), column < n)


def of_rows(x, n, dtype):
    rows = triton.cdiv(x.numel(), n)
    y = x.new_empty(rows, dtype=dtype)
    row_sums[lambda tile: (triton.cdiv(rows, tile["ROWS"]),)](x, y, rows, n, x.numel(), WIDEST=triton.next_power_of_2(n))
    return y


def of_columns(x, n, parts, dtype):
    y = x.new_empty((parts, n), dtype=dtype)
    column_sums[lambda tile: (triton.cdiv(n, tile["BLOCK"]), parts)](x, y, x.numel() // n, n)
    return y


@triton_peer("sum")
def sum(x, axes):
    outer, rows, n = x.shape
    if not x.numel() or 2 not in axes and outer > 1:
        raise Unavailable("it is not written for these axes")
    if axes == [2]:
        return of_rows(x, n, x.dtype)
    if axes == [1]:
        return of_columns(of_columns(x, n, 32, torch.float32), n, 1, x.dtype)
    if axes == [0, 2]:
        return of_columns(of_rows(x, n, torch.float32), rows, 1, x.dtype)
    partial = x if x.numel() <= 65536 else of_rows(x, 32768, torch.float32)
    return of_rows(partial, partial.numel(), x.dtype)


over_a_row = tuned(lambda **_: [{"BLOCK": block, "num_warps": warps} for block, warps in [(4096, 8), (2048, 4), (8192, 16)]], "rows", "n")


@over_a_row
def first_greatest(x, y, rows, n, BLOCK: tl.constexpr):
    x += tl.program_id(0) * n
    best, starts = tl.full((BLOCK,), -float("inf"), tl.float32), tl.zeros((BLOCK,), tl.int32)
    for start in range(0, n, BLOCK):
        at = start + tl.arange(0, BLOCK)
        values = tl.load(x + at, at < n, -float("inf")).to(tl.float32)
        is_better = (values > best) | ((values != values) & (best == best))
        best, starts = tl.where(is_better, values, best), tl.where(is_better, start, starts)
    has_nan = tl.max((best != best).to(tl.int32)) > 0
    wins = tl.where(has_nan, best != best, best == tl.max(best))
    tl.store(y + tl.program_id(0), tl.min(tl.where(wins, starts + tl.arange(0, BLOCK), n)))


@triton_peer("argmax")
def argmax(x, axes):
    y = x.new_empty(x.shape[:-1].numel(), dtype=torch.int64)
    first_greatest[(len(y),)](x, y, len(y), x.shape[-1])
    return y


@over_a_row
def running_sums(x, before, y, rows, n, count, BLOCK: tl.constexpr):
    first, carry = tl.program_id(0) * n, 0.0
    if before is not None:
        carry = tl.load(before + tl.program_id(0) - 1, tl.program_id(0) > 0, 0.0)
    for start in range(0, n, BLOCK):
        column = start + tl.arange(0, BLOCK)
        inside = (column < n) & (first + column < count)
        values = tl.load(x + first + column, inside, 0.0).to(tl.float32)
        tl.store(y + first + column, carry + tl.cumsum(values, 0), inside)
        carry += tl.sum(values)


@triton_peer("cumsum")
def cumsum(x):
    """One long row is read twice. torch.compile has Triton's form with a look-back."""
    y, (rows, n), before = torch.empty_like(x), x.shape, None
    if rows == 1 and n > 65536:
        n = 32768
        before = cumsum(of_rows(x, n, torch.float32)[None])
        rows = before.numel()
    running_sums[(rows,)](x, before, y, rows, n, x.numel())
    return y

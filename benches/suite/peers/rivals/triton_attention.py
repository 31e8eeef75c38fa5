"""Flash attention in Triton: whole blocks of keys without a mask, then the rest with one. With TMA where there is one."""

import math

import torch

import tuning
from registry import Unavailable
from tuning import tl, triton, triton_peer, tuned


def configs(**_):
    if tuning.is_amd():
        rows = [(128, 64, 1, 4), (256, 64, 1, 8), (128, 128, 1, 4), (128, 64, 2, 4), (16, 64, 1, 4)]
        more = {"waves_per_eu": 2}
    else:
        rows = [(128, 128, 3, 8), (128, 128, 2, 8), (128, 64, 3, 8), (64, 64, 3, 4), (64, 128, 2, 4), (16, 64, 3, 4)]
        more = {}
    return [{**dict(zip(("M", "N", "num_stages", "num_warps"), row)), **more} for row in rows]


@triton.jit
def rows_of(tensor, first, count, ROWS: tl.constexpr, HEAD: tl.constexpr, MASKED: tl.constexpr, TMA: tl.constexpr):
    if TMA:
        return tensor.load([first, 0])
    else:
        rows = first + tl.arange(0, ROWS)[:, None]
        if MASKED:
            return tl.load(tensor + rows * HEAD + tl.arange(0, HEAD)[None, :], rows < count, 0.0)
        else:
            return tl.load(tensor + rows * HEAD + tl.arange(0, HEAD)[None, :])


@triton.jit
def attend(
    sums, top, total, q, k, v, start, end, keys, last, scale, slope,
    MASKED: tl.constexpr, ALIBI: tl.constexpr, TMA: tl.constexpr, HEAD: tl.constexpr, N: tl.constexpr,
):  # fmt: skip
    for first in range(start, end, N):
        columns = first + tl.arange(0, N)[None, :]
        scores = tl.dot(q, rows_of(k, first, keys, N, HEAD, MASKED, TMA).T, input_precision="ieee")
        if ALIBI:
            scores -= slope * (last[:, None] - columns)
        if MASKED:
            scores = tl.where(columns <= last[:, None], scores, -float("inf"))
        new_top = tl.maximum(top, tl.max(scores, 1) * scale)
        powers, shrink = tl.exp2(scores * scale - new_top[:, None]), tl.exp2(top - new_top)
        values = rows_of(v, first, keys, N, HEAD, MASKED, TMA)
        sums = tl.dot(powers.to(values.dtype), values, sums * shrink[:, None], input_precision="ieee")
        top, total = new_top, total * shrink + tl.sum(powers, 1)
    return sums, top, total


@tuned(configs, "queries", "keys", "heads")
def flash(
    q, k, v, out, slopes, queries, keys, heads, group, scale,
    CAUSAL: tl.constexpr, ALIBI: tl.constexpr, TMA: tl.constexpr, HEAD: tl.constexpr, M: tl.constexpr, N: tl.constexpr,
):  # fmt: skip
    # The longest rows go first.
    first, head = (tl.num_programs(0) - 1 - tl.program_id(0)) * M, tl.program_id(1).to(tl.int64)
    q, out = q + head * queries * HEAD, out + head * queries * HEAD
    k, v = k + head // group * keys * HEAD, v + head // group * keys * HEAD
    if TMA:
        all_q = tl.make_tensor_descriptor(q, [queries, HEAD], [HEAD, 1], [M, HEAD])
        all_k = tl.make_tensor_descriptor(k, [keys, HEAD], [HEAD, 1], [N, HEAD])
        all_v = tl.make_tensor_descriptor(v, [keys, HEAD], [HEAD, 1], [N, HEAD])
    else:
        all_q, all_k, all_v = q, k, v
    rows, slope = first + tl.arange(0, M), 0.0
    if ALIBI:
        slope = tl.load(slopes + head % heads).to(tl.float32) / scale
    if CAUSAL:
        last = tl.minimum(rows + keys - queries, keys - 1)
        whole, end = (first + keys - queries + 1) // N * N, tl.minimum(first + M + keys - queries, keys)
    else:
        last = tl.full((M,), keys - 1, tl.int32)
        whole, end = keys // N * N, keys
    mine, scale = rows_of(all_q, first, queries, M, HEAD, True, TMA), scale * 1.4426950408889634
    sums, top, total = tl.zeros((M, HEAD), tl.float32), tl.full((M,), -float("inf"), tl.float32), tl.zeros((M,), tl.float32)
    sums, top, total = attend(sums, top, total, mine, all_k, all_v, 0, whole, keys, last, scale, slope, False, ALIBI, TMA, HEAD, N)
    sums, top, total = attend(sums, top, total, mine, all_k, all_v, whole, end, keys, last, scale, slope, True, ALIBI, TMA, HEAD, N)
    result = (sums / total[:, None]).to(out.dtype.element_ty)
    tl.store(out + rows[:, None] * HEAD + tl.arange(0, HEAD)[None, :], result, rows[:, None] < queries)


def launch(q, k, v, causal, slopes, tma):
    out, (batch, heads, queries, head), keys = torch.empty_like(q), q.shape, k.shape[2]
    if keys == 0 or causal and keys < queries or head & (head - 1):
        raise Unavailable("it is written for rows that have a key, and heads of a power of two")
    if not causal:
        # The heads that share keys become rows of one block, which is what decoding needs.
        heads, queries = k.shape[1], queries * heads // k.shape[1]
    if tma:
        tuning.allow_descriptors(q.device)
    grid = lambda tile: (triton.cdiv(queries, tile["M"]), batch * heads)
    constants = {"CAUSAL": causal, "ALIBI": slopes is not None, "TMA": tma, "HEAD": head}
    flash[grid](q, k, v, out, slopes, queries, keys, heads, heads // k.shape[1], 1 / math.sqrt(head), **constants)
    return out


for name, tma, applies in [("Triton", False, lambda: True), ("Triton TMA", True, tuning.has_tma)]:

    @triton_peer("attention", "alibi_attention", name=name, applies=applies)
    def attention(q, k, v, causal=True, slopes=None, tma=tma):
        return launch(q, k, v, causal, slopes, tma)

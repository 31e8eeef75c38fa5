"""Products in Triton: with pointers for any card, and persistent with TMA for cards that have it."""

import torch

import tuning
from registry import Unavailable
from rivals.triton_elementwise import by_tanh
from tuning import tl, triton, triton_peer, tuned


def tiles(*rows):
    return [dict(zip(("M", "N", "K", "num_stages", "num_warps"), row)) for row in rows]


def pointer_configs(IS_F32, **_):
    if IS_F32:
        return tiles((128, 128, 16, 3, 8), (128, 64, 16, 3, 4), (64, 64, 32, 3, 4))
    if tuning.is_amd():
        rows = tiles((128, 128, 64, 2, 4), (256, 256, 64, 2, 8), (256, 128, 64, 2, 8), (64, 64, 64, 2, 4), (16, 64, 128, 2, 4))
        return [{**row, "matrix_instr_nonkdim": 16} for row in rows]
    return tiles(
        (128, 256, 64, 3, 8), (128, 128, 64, 4, 4), (128, 64, 64, 4, 4), (64, 128, 32, 4, 4), (64, 64, 64, 5, 4), (16, 64, 128, 5, 4), (16, 32, 256, 4, 4)
    )


@triton.jit
def place(tile, m, n, M: tl.constexpr, N: tl.constexpr):
    """Tiles go down groups of eight rows, so that neighbours share their factors in the cache."""
    in_group = 8 * tl.cdiv(n, N)
    first = tile // in_group * 8
    rows = tl.minimum(tl.cdiv(m, M) - first, 8)
    return (first + tile % in_group % rows) * M, tile % in_group // rows * N


@triton.jit
def finish(sums, bias, columns, n):
    if bias is not None:
        sums = by_tanh(sums + tl.load(bias + columns, columns < n).to(tl.float32)[None, :])
    return sums


@tuned(pointer_configs, "m", "n", "k", "b_down")
def product(
    a, b, c, bias, m, n, k, a_down, a_across, b_down, b_across,
    IS_F32: tl.constexpr, WHOLE_K: tl.constexpr, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
):  # fmt: skip
    batch = tl.program_id(1).to(tl.int64)
    top, left = place(tl.program_id(0), m, n, M, N)
    rows, columns, depth = top + tl.arange(0, M), left + tl.arange(0, N), tl.arange(0, K)
    a += batch * m * k + (rows % m)[:, None] * a_down + depth[None, :] * a_across
    b += batch * k * n + depth[:, None] * b_down + (columns % n)[None, :] * b_across
    sums = tl.zeros((M, N), tl.float32)
    for start in range(0, k, K):
        if WHOLE_K:
            x, y = tl.load(a), tl.load(b)
        else:
            x, y = tl.load(a, depth[None, :] < k - start, 0.0), tl.load(b, depth[:, None] < k - start, 0.0)
        sums = tl.dot(x, y, sums, input_precision="ieee")
        a += K * a_across
        b += K * b_down
    sums = finish(sums, bias, columns, n)
    inside = (rows[:, None] < m) & (columns[None, :] < n)
    tl.store(c + batch * m * n + rows[:, None] * n + columns[None, :], sums.to(c.dtype.element_ty), inside)


@tuned(lambda **_: tiles((128, 256, 64, 3, 8), (128, 128, 64, 4, 4), (128, 128, 128, 3, 8), (64, 128, 64, 5, 4)), "m", "n", "k")
def persistent_product(
    a, b, c, bias, m, n, k, ALONG: tl.constexpr, BLOCKS: tl.constexpr, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr
):  # fmt: skip
    left_factor = tl.make_tensor_descriptor(a, [m, k], [k, 1], [M, K])
    if ALONG:
        right_factor = tl.make_tensor_descriptor(b, [n, k], [k, 1], [N, K])
    else:
        right_factor = tl.make_tensor_descriptor(b, [k, n], [n, 1], [K, N])
    result = tl.make_tensor_descriptor(c, [m, n], [n, 1], [M, N])
    for tile in tl.range(tl.program_id(0), tl.cdiv(m, M) * tl.cdiv(n, N), BLOCKS, flatten=True):
        top, left = place(tile, m, n, M, N)
        sums = tl.zeros((M, N), tl.float32)
        for start in range(0, k, K):
            if ALONG:
                y = right_factor.load([left, start]).T
            else:
                y = right_factor.load([start, left])
            sums = tl.dot(left_factor.load([top, start]), y, sums, input_precision="ieee")
        sums = finish(sums, bias, left + tl.arange(0, N), n)
        result.store([top, left], sums.to(c.dtype.element_ty))


def with_pointers(a, b, bias=None, dtype=None):
    if a.dtype not in (torch.float16, torch.bfloat16, torch.float32):
        raise Unavailable("it is written for f16, bf16 and f32")
    (m, k), n = a.shape[-2:], b.shape[-1]
    c = a.new_empty((*a.shape[:-1], n), dtype=dtype)
    grid = lambda tile: (triton.cdiv(m, tile["M"]) * triton.cdiv(n, tile["N"]), a.shape[:-2].numel())
    product[grid](a, b, c, bias, m, n, k, *a.stride()[-2:], *b.stride()[-2:], IS_F32=a.dtype == torch.float32, WHOLE_K=k % 256 == 0)
    return c


def with_tma(a, b, bias=None):
    (m, k), n = a.shape, b.shape[1]
    is_narrow = a.dtype in (torch.float16, torch.bfloat16) or a.device.type == "cpu"
    if not is_narrow or not a.is_contiguous() or k % 8 or n % 8 or not m * n * k:
        raise Unavailable("TMA takes aligned rows of 16-bit elements")
    tuning.allow_descriptors(a.device)
    c, blocks = a.new_empty((m, n)), tuning.processors()
    grid = lambda tile: (min(blocks, triton.cdiv(m, tile["M"]) * triton.cdiv(n, tile["N"])),)
    persistent_product[grid](a, b, c, bias, m, n, k, ALONG=not b.is_contiguous(), BLOCKS=blocks)
    return c


for name, multiply, applies in [("Triton", with_pointers, lambda: True), ("Triton TMA", with_tma, tuning.has_tma)]:

    @triton_peer("matmul", "matmul_bias_gelu", name=name, applies=applies)
    def matmul(a, b, transposed_b=False, bias=None, multiply=multiply):
        return multiply(a, b.T if transposed_b else b, bias)


triton_peer("batched_matmul")(with_pointers)


def row_configs(**_):
    return [{"M": m, "K": k, "num_warps": warps} for m, k, warps in [(4, 1024, 4), (1, 2048, 4), (8, 512, 4), (16, 512, 8), (2, 2048, 8)]]


@tuned(row_configs, "m", "k")
def rows_by_vector(a, x, y, m, k, M: tl.constexpr, K: tl.constexpr):
    rows, sums = tl.program_id(0) * M + tl.arange(0, M), tl.zeros((M, K), tl.float32)
    for start in range(0, k, K):
        at = start + tl.arange(0, K)[None, :]
        part = tl.load(a + rows[:, None] * k + at, (rows[:, None] < m) & (at < k), 0.0, eviction_policy="evict_first")
        sums += part.to(tl.float32) * tl.load(x + at, at < k, 0.0).to(tl.float32)
    tl.store(y + rows, tl.sum(sums, 1), rows < m)


@triton_peer("matvec")
def matvec(a, x):
    y = a.new_empty(len(a))
    rows_by_vector[lambda tile: (triton.cdiv(len(a), tile["M"]),)](a, x, y, *a.shape)
    return y


@triton_peer("sample_product")
def sample_product(a, b):
    return with_pointers(a, b.T, dtype=torch.float32)

"""Usage: triton_large_product.py FOLDER

Has Triton compile a large bf16 product for sm_90a and gfx942, for a B whose rows run along k and for one whose rows
run across it. Each form goes to FOLDER/TARGET_LAYOUT/. All is as kind to Triton as it can be: whole tiles and no masks,
sizes that are multiples of 16, and on AMD 32-bit offsets.
"""

import sys
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def pointers(a, b, c, n, k, ALONG: tl.constexpr, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    tl.assume(n > 0)
    tl.assume(k > 0)
    rows, columns, depth = tl.program_id(0) * M + tl.arange(0, M), tl.program_id(1) * N + tl.arange(0, N), tl.arange(0, K)
    a += rows[:, None] * k + depth[None, :]
    if ALONG:
        b += depth[:, None] + columns[None, :] * k
    else:
        b += depth[:, None] * n + columns[None, :]
    sums = tl.zeros((M, N), tl.float32)
    for _ in range(k // K):
        sums = tl.dot(tl.load(a), tl.load(b), sums)
        a += K
        b += K if ALONG else K * n
    tl.store(c + rows[:, None] * n + columns[None, :], sums.to(tl.bfloat16))


@triton.jit
def descriptors(a, b, c, n, k, ALONG: tl.constexpr, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    top, left = tl.program_id(0) * M, tl.program_id(1) * N
    sums = tl.zeros((M, N), tl.float32)
    for first in range(0, k, K):
        if ALONG:
            right = b.load([left, first]).T
        else:
            right = b.load([first, left])
        sums = tl.dot(a.load([top, first]), right, sums)
    c.store([top, left], sums.to(tl.bfloat16))


def compile_form(function, target, along, tile, **options):
    m, n, k = tile
    constants = {"ALONG": along, "M": m, "N": n, "K": k}
    shapes = {"a": (m, k), "b": (n, k) if along else (k, n), "c": (m, n)}
    types = {name: "*bf16" if function is pointers else "tensordesc<bf16[%d,%d]>" % shape for name, shape in shapes.items()}
    facts = {(position,): [["tt.divisibility", 16]] for position in range(0 if function is pointers else 3, 5)}
    for position in range(3 if target.backend == "hip" else 0):
        facts[(position,)].append(["tt.pointer_range", 32])
    source = ASTSource(function, types | {"n": "i32", "k": "i32"} | dict.fromkeys(constants, "constexpr"), constants, facts)
    return triton.compile(source, target=target, options={"num_warps": 8, **options}).asm


for layout, along in [("along", True), ("across", False)]:
    nvidia, amd = (Path(sys.argv[1], f"{target}_{layout}") for target in ("sm_90a", "gfx942"))
    for folder in (nvidia, amd):
        folder.mkdir(parents=True)
    for name, function in [("pointers", pointers), ("tma", descriptors)]:
        code = compile_form(function, GPUTarget("cuda", 90, 32), along, (128, 256, 64), num_stages=3)
        (nvidia / f"{name}.ptx").write_text(code["ptx"])
    for packed in (1, 2):
        options = {"num_stages": 2, "matrix_instr_nonkdim": 16, "kpack": packed}
        code = compile_form(pointers, GPUTarget("hip", "gfx942", 64), along, (256, 256, 64), **options)
        (amd / f"kpack{packed}.hsaco").write_bytes(code["hsaco"])

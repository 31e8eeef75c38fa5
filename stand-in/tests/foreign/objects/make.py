"""Usage: make.py [nvcc] [hipcc] [triton]

Makes the objects in this folder again, with those compilers. NVCC and HIPCC give other commands for the first two.
Those here are from nvcc 13.5, Triton 3.9, and Clang 19 in the HIP mode that hipcc runs it in.
"""

import os
import shlex
import subprocess
import sys
from pathlib import Path

os.chdir(Path(__file__).parent)


def run(compiler, arguments):
    subprocess.run(shlex.split(os.environ.get(compiler.upper(), compiler)) + arguments.split(), check=True)


if "nvcc" in sys.argv:
    run("nvcc", "-arch=sm_90 -ptx kernels.cu -o nvcc.ptx")
    run("nvcc", "-arch=sm_90 -cubin kernels.cu -o nvcc.cubin")
if "hipcc" in sys.argv:
    run("hipcc", "-x hip -O3 --cuda-device-only --offload-arch=gfx942 --offload-arch=gfx1100 kernels.cu -o hipcc.co")
if "triton" in sys.argv:
    # Line tables would name this folder.
    os.environ["TRITON_DISABLE_LINE_INFO"] = "1"
    import triton
    import triton.language as tl
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    @triton.jit
    def row_sums(x, sums, columns, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        row = tl.load(x + tl.program_id(0) * columns + at, mask=at < columns, other=0.0)
        tl.store(sums + tl.program_id(0), tl.sum(row))

    source = ASTSource(row_sums, {"x": "*fp32", "sums": "*fp32", "columns": "i32", "BLOCK": "constexpr"}, {"BLOCK": 512})
    for target, formats in [(GPUTarget("cuda", 90, 32), ["ptx", "cubin"]), (GPUTarget("hip", "gfx942", 64), ["hsaco"])]:
        kernel = triton.compile(source, target=target, options={"num_warps": 4})
        print(target, "takes", kernel.metadata.shared, "bytes of shared memory")
        for name in formats:
            code = kernel.asm[name]
            Path(f"triton.{name}").write_bytes(code.encode() if name == "ptx" else code)

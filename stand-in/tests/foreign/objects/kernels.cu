// For both nvcc and hipcc.
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif

extern "C" __global__ void saxpy(float a, const float *x, float *y, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

struct Line {
    long long offset;
    int slope, unused;
};

// Its symbol is mangled. It has a struct, both kinds of shared memory, and a limit on its block.
__global__ void __launch_bounds__(128) draw(short step, Line line, long long *__restrict__ out) {
    __shared__ long long row[128];
    extern __shared__ long long more[];
    row[threadIdx.x] = line.offset + line.slope * threadIdx.x;
    more[threadIdx.x] = step * threadIdx.x;
    __syncthreads();
    out[threadIdx.x] = row[blockDim.x - 1 - threadIdx.x] + more[blockDim.x - 1 - threadIdx.x];
}

extern "C" __global__ void idle() {}

#if __CUDA_ARCH__ >= 900
extern "C" __global__ void __cluster_dims__(2, 1, 1) pairs(unsigned *out) {
    unsigned rank;
    asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
    out[blockIdx.x] = rank;
}

// With more than 4 KB of arguments, a cubin describes them in another form.
struct Table {
    unsigned entries[1200];
};
extern "C" __global__ void look_up(const __grid_constant__ Table table, unsigned *out) {
    out[threadIdx.x] = table.entries[1199 - threadIdx.x];
}
#endif

// The kernels of examples/classics, as one would write them in CUDA C++. Like ours, they are compiled for their block
// size, with 32-bit indices and buffers that do not overlap. Unlike ours, they check no index.

#include <cuda_fp16.h>

#define KERNEL extern "C" __global__ void __launch_bounds__(256)

__device__ float warp_sum(float value) {
    for (int step = 16; step > 0; step /= 2) value += __shfl_xor_sync(~0u, value, step);
    return value;
}

KERNEL n_body(const float4 *__restrict__ bodies, int count, float3 *__restrict__ velocities, float4 *__restrict__ next,
              float dt) {
    __shared__ float4 tile[256];
    int i = blockIdx.x * 256 + threadIdx.x;
    float4 me = i < count ? bodies[i] : float4{};
    float3 pull{};
    for (int start = 0; start < count; start += 256) {
        int j = start + threadIdx.x;
        tile[threadIdx.x] = j < count ? bodies[j] : float4{};
        __syncthreads();
        for (int k = 0; k < 256; k++) {
            float4 other = tile[k];
            float3 d{other.x - me.x, other.y - me.y, other.z - me.z};
            float inverse = rsqrtf(1e-4f + d.x * d.x + d.y * d.y + d.z * d.z);
            float strength = other.w * inverse * inverse * inverse;
            pull = {pull.x + d.x * strength, pull.y + d.y * strength, pull.z + d.z * strength};
        }
        __syncthreads();
    }
    if (i < count) {
        float3 v = velocities[i];
        velocities[i] = v = {v.x + dt * pull.x, v.y + dt * pull.y, v.z + dt * pull.z};
        next[i] = {me.x + dt * v.x, me.y + dt * v.y, me.z + dt * v.z, me.w};
    }
}

KERNEL stencil(const float *__restrict__ u, float *__restrict__ out, int depth, int height, int width, float alpha) {
    int x = blockIdx.x * 32 + threadIdx.x + 1, y = blockIdx.y * 8 + threadIdx.y + 1;
    if (x + 1 >= width || y + 1 >= height || depth < 3) return;
    int layer = height * width;
    float below = u[y * width + x], here = u[layer + y * width + x];
    for (int z = 1; z < depth - 1; z++) {
        int at = z * layer + y * width + x;
        float above = u[at + layer];
        float around = u[at - 1] + u[at + 1] + u[at - width] + u[at + width] + below + above;
        out[at] = here + alpha * (around - 6.0f * here);
        below = here;
        here = above;
    }
}

KERNEL sparse_matvec(const unsigned *__restrict__ starts, const unsigned *__restrict__ columns,
                     const float *__restrict__ values, const float *__restrict__ x, float *__restrict__ y, int rows) {
    int row = (blockIdx.x * 256 + threadIdx.x) / 32, lane = threadIdx.x % 32;
    if (row >= rows) return;
    float sum = 0;
    for (int k = starts[row] + lane, end = starts[row + 1]; k < end; k += 32) sum += values[k] * x[columns[k]];
    sum = warp_sum(sum);
    if (lane == 0) y[row] = sum;
}

KERNEL quantised_matvec(const uint4 *__restrict__ weights, const __half *__restrict__ scales,
                        const float4 *__restrict__ x, int columns, float *__restrict__ y, int rows) {
    int row = (blockIdx.x * 256 + threadIdx.x) / 32, lane = threadIdx.x % 32, groups = columns / 32;
    if (row >= rows) return;
    float sum = 0;
    for (int group = lane; group < groups; group += 32) {
        uint4 packed = weights[row * groups + group];
        unsigned words[4] = {packed.x, packed.y, packed.z, packed.w};
        float part = 0;
        for (int quad = 0; quad < 8; quad++) {
            float4 four = x[8 * group + quad];
            float xs[4] = {four.x, four.y, four.z, four.w};
            for (int j = 0; j < 4; j++) part += (int(words[quad / 2] >> (quad % 2 * 16 + 4 * j) & 15) - 8) * xs[j];
        }
        sum += part * __half2float(scales[row * groups + group]);
    }
    sum = warp_sum(sum);
    if (lane == 0) y[row] = sum;
}

__device__ uint4 philox(uint4 counter, uint2 key) {
    for (int round = 0; round < 10; round++) {
        unsigned long long a = 0xD2511F53ull * counter.x, b = 0xCD9E8D57ull * counter.z;
        counter = {unsigned(b >> 32) ^ counter.y ^ key.x, unsigned(b), unsigned(a >> 32) ^ counter.w ^ key.y, unsigned(a)};
        key = {key.x + 0x9E3779B9, key.y + 0xBB67AE85};
    }
    return counter;
}

__device__ bool in_circle(unsigned a, unsigned b) {
    float x = (a >> 8) / 16777216.0f, y = (b >> 8) / 16777216.0f;
    return x * x + y * y < 1.0f;
}

KERNEL monte_carlo(unsigned long long seed, unsigned rounds, unsigned long long *hits) {
    unsigned inside = 0;
    for (unsigned round = 0; round < rounds; round++) {
        uint4 bits = philox({round, blockIdx.x * 256 + threadIdx.x, 0, 0}, {unsigned(seed), unsigned(seed >> 32)});
        inside += in_circle(bits.x, bits.y) + in_circle(bits.z, bits.w);
    }
    inside = __reduce_add_sync(~0u, inside);
    if (threadIdx.x % 32 == 0) atomicAdd(hits, inside);
}

// One of CUB's device-wide algorithms as a C function. cub.py picks it with -D, and names the types Key and Value.

#include <cub/cub.cuh>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

using Key = KEY_TYPE;
using Value = VALUE_TYPE;

struct Above {
    Key bound;
    __device__ bool operator()(Key key) const { return key > bound; }
};

// As in CUB, a call with no scratch only says how much it needs.
extern "C" int run(void *scratch, size_t *bytes, const Key *keys, Key *keys_out, const Value *values, Value *values_out,
                   int count, int bins, double low, double high, cudaStream_t stream) {
#if defined(SORT_KEYS)
    return cub::DeviceRadixSort::SortKeys(scratch, *bytes, keys, keys_out, count, 0, 8 * sizeof(Key), stream);
#elif defined(SORT_PAIRS)
    return cub::DeviceRadixSort::SortPairs(scratch, *bytes, keys, keys_out, values, values_out, count, 0, 8 * sizeof(Key),
                                           stream);
#elif defined(INCLUSIVE_SUM)
    return cub::DeviceScan::InclusiveSum(scratch, *bytes, keys, keys_out, count, stream);
#elif defined(SUM)
    return cub::DeviceReduce::Sum(scratch, *bytes, keys, keys_out, count, stream);
#elif defined(SELECT_ABOVE)
    return cub::DeviceSelect::If(scratch, *bytes, keys, keys_out, values_out, count, Above{Key(low)}, stream);
#elif defined(HISTOGRAM)
    using Level = decltype(+Key());
    return cub::DeviceHistogram::HistogramEven(scratch, *bytes, keys, values_out, bins + 1, Level(low), Level(high), count,
                                               stream);
#else
#error "no algorithm is chosen"
#endif
}

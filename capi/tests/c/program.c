/* Usage: program BUNDLE DEVICE [time]
 *
 * Calls every function of the library. On a card it also launches in a captured graph, and with `time` it times a
 * launch. It needs no toolkit: its own memory and streams come from the driver. */

#define _POSIX_C_SOURCE 200809L

#include <biplane.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define OK(call) CHECK((call) == BIPLANE_STATUS_OK)
#define FAILS(call, status, words) CHECK((call) == BIPLANE_STATUS_##status && strstr(biplane_last_error(), words))
#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { LEN = 1000, BYTES = LEN * sizeof(float) };

static void fail(int line, const char *condition) {
    fprintf(stderr, "line %d: %s\nthe last error: %s\n", line, condition, biplane_last_error());
    exit(1);
}

static BiplaneArgument buffer(uint64_t address, uint64_t bytes) {
    return (BiplaneArgument){BIPLANE_BUFFER, {.buffer = {address, bytes}}};
}

static BiplaneStatus launch_saxpy(BiplaneKernel *saxpy, void *stream, BiplaneArgument x, BiplaneArgument y) {
    BiplaneArgument arguments[] = {{BIPLANE_F32, {.f32 = 2}}, x, y};
    return biplane_launch(saxpy, stream, (LEN + 255) / 256, 1, 1, 0, arguments, COUNT(arguments));
}

static const BiplaneMatrixInstruction *find(const BiplaneTarget *target, const char *name) {
    for (size_t at = 0; at < target->instruction_count; at++)
        if (!strcmp(target->instructions[at].name, name)) return &target->instructions[at];
    fail(__LINE__, name);
    return NULL;
}

/* Each element of each accumulator is held by some lane. */
static void check_coverage(const BiplaneTarget *target, size_t at) {
    const BiplaneMatrixInstruction *own = &target->instructions[at];
    char *seen = calloc(own->blocks * own->m, own->n);
    for (uint32_t lane = 0; lane < own->planes * target->plane_width; lane++) {
        for (uint32_t slot = 0; slot < own->slots[2]; slot++) {
            BiplanePosition place;
            OK(biplane_matrix_position(target, at, 2, lane, slot, &place));
            CHECK(place.block < own->blocks && place.row < own->m && place.column < own->n);
            seen[(place.block * own->m + place.row) * own->n + place.column] = 1;
        }
    }
    CHECK(!memchr(seen, 0, own->blocks * own->m * own->n));
    free(seen);
}

static void test_targets(void) {
    const BiplaneTarget *all, *hopper, *cdna;
    size_t count, virtuals = 0;
    OK(biplane_targets(&all, &count));
    CHECK(count >= 14);
    for (const BiplaneTarget *target = all; target < all + count; target++) {
        for (size_t at = 0; at < target->instruction_count; at++) {
            const BiplaneMatrixInstruction *own = &target->instructions[at];
            CHECK(own->elements[0] && own->elements[1] && own->elements[2]);
            if (own->native < 0) continue;
            const BiplaneMatrixInstruction *native = &target->instructions[own->native];
            CHECK(native->native == -1 && native->m == own->m && own->k % native->k == 0);
            virtuals++;
        }
    }
    CHECK(virtuals > 0);
    OK(biplane_target_named("sm_90a", &hopper));
    OK(biplane_target_named("gfx942", &cdna));
    FAILS(biplane_target_named("sm_10", &cdna), INVALID_ARGUMENT, "sm_90a");
    CHECK(hopper->plane_width == 32 && cdna->plane_width == 64 && cdna->max_shared_bytes == 65536);

    const BiplaneMatrixInstruction *mfma = find(cdna, "v_mfma_f32_16x16x16_f16");
    CHECK(mfma->m == 16 && mfma->n == 16 && mfma->k == 16 && mfma->planes == 1 && mfma->slots[0] == 4);
    CHECK(mfma->elements[0] == BIPLANE_F16 && mfma->elements[2] == BIPLANE_F32);
    CHECK(mfma->layouts[2].thread[0] == 4 && mfma->layouts[2].tstrides[0] == 16 && mfma->layouts[2].element[0] == 4);
    BiplanePosition place;
    OK(biplane_matrix_position(cdna, mfma - cdna->instructions, 2, 19, 2, &place));
    CHECK(place.row == 6 && place.column == 3);
    FAILS(biplane_matrix_position(cdna, mfma - cdna->instructions, 2, 64, 0, &place), INVALID_ARGUMENT, "lane 64");
    FAILS(biplane_matrix_position(cdna, 9999, 0, 0, 0, &place), INVALID_ARGUMENT, "instruction 9999");
    FAILS(biplane_matrix_position(cdna, 0, 3, 0, 0, &place), INVALID_ARGUMENT, "operand 3");
    for (size_t at = 0; at < cdna->instruction_count; at++) check_coverage(cdna, at);

    const BiplaneMatrixInstruction *wgmma = find(hopper, "wgmma.mma_async.sync.aligned.m64n16k16.f32.bf16.bf16");
    CHECK(wgmma->planes == 4 && wgmma->slots[1] == 0 && wgmma->slots[2] == 8);
    OK(biplane_matrix_position(hopper, wgmma - hopper->instructions, 2, 37, 3, &place));
    CHECK(place.row == 25 && place.column == 3);
    check_coverage(hopper, wgmma - hopper->instructions);
}

static bool are(BiplaneLoops loops, size_t count, int32_t first, int32_t second) {
    return loops.count == count && loops.items[0] == first && loops.items[1] == second;
}

static void test_dims(void) {
    BiplaneDims dims;
    OK(biplane_infer_dims((const char *[]){"b", "m", "n", "k"}, 4, (const char *[]){"b,m,k", "b,k,n", "b,m,n"}, 3, &dims));
    CHECK(dims.is_contraction && dims.has_contraction && !dims.has_convolution);
    BiplaneContractionDims product = dims.contraction;
    CHECK(are(product.batch, 1, 0, 0) && are(product.m, 1, 1, 0) && are(product.n, 1, 2, 0) && are(product.k, 1, 3, 0));

    const char *loops[] = {"n", "h", "w", "f", "r", "s", "c"}, *maps[] = {"n, h*2+r, w+s*3, c", "r,s,c,f", "n,h,w,f"};
    OK(biplane_infer_dims(loops, 7, maps, 3, &dims));
    BiplaneConvolutionDims image = dims.convolution;
    CHECK(dims.has_convolution && !dims.is_contraction && are(image.batch, 1, 0, 0) && are(image.depth, 0, 0, 0));
    CHECK(are(image.output_image, 2, 1, 2) && are(image.filter_loop, 2, 4, 5) && are(image.output_channel, 1, 3, 0));
    CHECK(are(image.input_channel, 1, 6, 0) && are(image.strides, 2, 2, 1) && are(image.dilations, 2, 1, 3));
    FAILS(biplane_infer_dims(loops, 6, maps, 3, &dims), INVALID_ARGUMENT, "^");
    FAILS(biplane_infer_dims(loops, 7, (const char *[]){"n", NULL}, 2, &dims), INVALID_ARGUMENT, "`maps` is null");
    FAILS(biplane_infer_dims(loops, 7, (const char *[]){"\xff", "n"}, 2, &dims), INVALID_ARGUMENT, "not UTF-8");
}

static void test_configs(BiplaneDevice *device) {
    BiplaneProduct product = {1, 512, 512, 256, {BIPLANE_BF16, BIPLANE_BF16, BIPLANE_F32}, {false, true}, false};
    BiplaneConfig *found[2], *parsed, *made;
    BiplaneConfigInfo info, again;
    size_t count;
    OK(biplane_config_candidates(device, &product, COUNT(found), found, &count));
    CHECK(count == 2);
    OK(biplane_config_validate(device, &product, found[0]));
    OK(biplane_config_info(found[0], &info));
    CHECK(info.fields.instruction != BIPLANE_MULTIPLY_ADD && strstr(info.description, "tiles"));
    OK(biplane_config_parse(info.json, &parsed));
    OK(biplane_config_make(&info.fields, parsed, &made));
    OK(biplane_config_info(made, &again));
    CHECK(!strcmp(info.json, again.json));
    biplane_config_close(made);

    BiplaneConfigFields fields = {.tile = {32, 32, 32}, .planes = {1, 1}, .stages = 1, .split_k = 2, .cluster = 1,
                                  .implicit_gemm = true, .order = BIPLANE_ORDER_GROUPED, .group_rows = 4};
    OK(biplane_config_make(&fields, NULL, &made));
    OK(biplane_config_validate(device, &product, made));
    OK(biplane_config_info(made, &again));
    CHECK(strstr(again.json, "\"grouped\":4") && again.fields.split_k == 2 && !again.fields.instruction_name);
    biplane_config_close(made);
    for (size_t at = 0; at < 12; at++) {
        BiplaneConfigFields odd = fields;
        size_t *numbers[] = {&odd.tile[0], &odd.tile[2], &odd.planes[1], &odd.stages, &odd.split_k, &odd.cluster};
        *numbers[at / 2] = at % 2 ? SIZE_MAX : 0;
        OK(biplane_config_make(&odd, NULL, &made));
        FAILS(biplane_config_validate(device, &product, made), INVALID_ARGUMENT, "tiled schedule");
        biplane_config_close(made);
    }
    fields.instruction = BIPLANE_MATRIX;
    FAILS(biplane_config_make(&fields, NULL, &made), INVALID_ARGUMENT, "`instruction_name` is null");
    fields.instruction_name = "no.such";
    OK(biplane_config_make(&fields, NULL, &made));
    FAILS(biplane_config_validate(device, &product, made), INVALID_ARGUMENT, "no.such");
    FAILS(biplane_config_parse("{\"tile\": [1, 2, 3]}", &made), INVALID_ARGUMENT, "missing field");
    product.m = SIZE_MAX;
    FAILS(biplane_config_validate(device, &product, parsed), INVALID_ARGUMENT, "tiled schedule");
    product.elements[0] = BIPLANE_I8;
    FAILS(biplane_config_validate(device, &product, parsed), INVALID_ARGUMENT, "i8 cannot be multiplied by bf16");
    BiplaneConfig *all[] = {found[0], found[1], parsed, made, NULL};
    for (size_t at = 0; at < COUNT(all); at++) biplane_config_close(all[at]);
}

static BiplaneBundle *test_bundles(const char *path) {
    static char bytes[1 << 20];
    BiplaneBundle *bundle, *other = NULL;
    const char *description;
    FILE *file = fopen(path, "rb");
    CHECK(file);
    size_t len = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    FAILS(biplane_bundle_from_bytes(bytes, len - 1, &other), BAD_BUNDLE, "cut short");
    FAILS(biplane_bundle_from_bytes(NULL, 9, &other), INVALID_ARGUMENT, "`bytes` is null");
    FAILS(biplane_bundle_open("/no/such.bundle", &other), BAD_BUNDLE, "/no/such.bundle");
    FAILS(biplane_bundle_open(path, NULL), INVALID_ARGUMENT, "`bundle` is null");
    CHECK(!other);
    OK(biplane_bundle_from_bytes(bytes, len, &other));
    biplane_bundle_close(other);
    OK(biplane_bundle_open(path, &bundle));
    OK(biplane_bundle_describe(bundle, &description));
    CHECK(strstr(description, "saxpy, widen"));
    puts(description);
    return bundle;
}

static void test_refusals(BiplaneKernel *saxpy, void *stream, uint64_t x, uint64_t y) {
    BiplaneKernelInfo info;
    OK(biplane_kernel_info(saxpy, &info));
    CHECK(info.block[0] == 256 && info.parameter_count == 3 && info.parameters[0].type == BIPLANE_F32);
    const BiplaneParameter *own = info.parameters;
    CHECK(!strcmp(own[1].name, "x") && own[1].is_read_only && !own[2].is_read_only && own[2].element_bytes == 4);

    BiplaneArgument good = buffer(y, BYTES), number = {BIPLANE_U32, {.u32 = 2}}, unknown = {99, {.u64 = 0}};
    FAILS(launch_saxpy(saxpy, stream, buffer(x + 1, 8), good), INVALID_ARGUMENT, "a multiple of 4");
    FAILS(launch_saxpy(saxpy, stream, buffer(0, 8), good), INVALID_ARGUMENT, "at 0x0");
    FAILS(launch_saxpy(saxpy, stream, buffer(x, 7), good), INVALID_ARGUMENT, "cannot take 7");
    FAILS(launch_saxpy(saxpy, stream, number, good), INVALID_ARGUMENT, "`x` takes a buffer");
    FAILS(launch_saxpy(saxpy, stream, unknown, good), INVALID_ARGUMENT, "99 is no type");
    FAILS(launch_saxpy(NULL, stream, good, good), INVALID_ARGUMENT, "`kernel` is null");
    BiplaneArgument arguments[] = {number, buffer(x, BYTES), good};
    FAILS(biplane_launch(saxpy, stream, 1, 1, 1, 0, arguments, 3), INVALID_ARGUMENT, "the type f32");
    FAILS(biplane_launch(saxpy, stream, 1, 1, 1, 0, arguments, 2), INVALID_ARGUMENT, "given 2: a, x, y");
    arguments[0].type = BIPLANE_F32;
    FAILS(biplane_launch(saxpy, stream, 1, 70000, 1, 0, arguments, 3), INVALID_ARGUMENT, "65535");
    FAILS(biplane_launch(saxpy, stream, 1, 1, 1, UINT64_MAX, arguments, 3), INVALID_ARGUMENT, "shared memory");
    OK(biplane_launch(saxpy, stream, 0, 1, 1, 0, arguments, 3));
}

/* With the library's own memory, on the default stream. */
static void test_results(BiplaneDevice *device, BiplaneKernel *saxpy, BiplaneKernel *widen) {
    float values[LEN];
    uint64_t x, y;
    for (int at = 0; at < LEN; at++) values[at] = at;
    OK(biplane_allocate(device, BYTES, &x));
    OK(biplane_allocate(device, BYTES, &y));
    OK(biplane_write(device, x, values, BYTES));
    test_refusals(saxpy, NULL, x, y);
    OK(launch_saxpy(saxpy, NULL, buffer(x, BYTES), buffer(y, BYTES)));
    OK(launch_saxpy(saxpy, NULL, buffer(x + 4, BYTES - 4), buffer(y, BYTES - 4)));
    OK(biplane_synchronize(device, NULL));
    OK(biplane_read(device, values, y, BYTES));
    for (int at = 0; at < LEN; at++) CHECK(values[at] == (at < LEN - 1 ? 4 * at + 2 : 2 * at));

    OK(launch_saxpy(saxpy, NULL, buffer(x, BYTES - 4), buffer(y, BYTES)));
    FAILS(biplane_synchronize(device, NULL), FAULT, "the len is 999 but the index is 999");
    OK(biplane_check(device));

    BiplaneArgument all[] = {
        {BIPLANE_I8, {.i8 = -1}}, {BIPLANE_I16, {.i16 = -300}}, {BIPLANE_I32, {.i32 = -70000}},
        {BIPLANE_I64, {.i64 = -5000000000}}, {BIPLANE_U8, {.u8 = true}}, {BIPLANE_U16, {.u16 = 65535}},
        {BIPLANE_U32, {.u32 = 4000000000}}, {BIPLANE_U64, {.u64 = 1}}, {BIPLANE_F16, {.u16 = 0x3e00}},
        {BIPLANE_BF16, {.u16 = 0xc020}}, {BIPLANE_F64, {.f64 = 0.1}}, buffer(y, 88),
    };
    double found[11], expected[] = {-1, -300, -70000, -5e9, 1, 65535, 4e9, 1, 1.5, -2.5, 0.1};
    OK(biplane_launch(widen, NULL, 1, 1, 1, 0, all, COUNT(all)));
    OK(biplane_synchronize(device, NULL));
    OK(biplane_read(device, found, y, sizeof found));
    CHECK(!memcmp(found, expected, sizeof found));

    FAILS(biplane_read(device, values, y + 4, BYTES), INVALID_ARGUMENT, "not within");
    OK(biplane_free(device, x));
    FAILS(biplane_free(device, x), INVALID_ARGUMENT, "is not from");
    FAILS(biplane_allocate(device, SIZE_MAX, &x), OUT_OF_MEMORY, "out of memory");
}

static bool is_cuda;

/* Every function that is called here takes only integers and pointers, so one type serves. */
typedef int DriverFunction(uint64_t, uint64_t, uint64_t, uint64_t);

static DriverFunction *driver(const char *cuda, const char *hip) {
    const char *path = getenv(is_cuda ? "BIPLANE_CUDA_DRIVER" : "BIPLANE_HIP_DRIVER");
    void *library = dlopen(path ? path : is_cuda ? "libcuda.so.1" : "libamdhip64.so", RTLD_NOW);
    DriverFunction *function = library ? (DriverFunction *)dlsym(library, is_cuda ? cuda : hip) : NULL;
    if (!function) fail(__LINE__, is_cuda ? cuda : hip);
    return function;
}

#define DRIVER(cuda, hip, a, b, c, d) CHECK(!driver(cuda, hip)((uint64_t)(a), (uint64_t)(b), (uint64_t)(c), (uint64_t)(d)))

static void test_capture(BiplaneDevice *device, BiplaneKernel *saxpy, void *stream, uint64_t x, uint64_t y) {
    void *graph, *executable;
    float values[LEN];
    DRIVER("cuStreamBeginCapture_v2", "hipStreamBeginCapture", stream, 0, 0, 0);
    OK(launch_saxpy(saxpy, stream, buffer(x, BYTES), buffer(y, BYTES)));
    /* It faults, and before that leaves all but the last element as they were. */
    OK(launch_saxpy(saxpy, stream, buffer(y + BYTES, BYTES - 4), buffer(x, BYTES)));
    DRIVER("cuStreamEndCapture", "hipStreamEndCapture", stream, &graph, 0, 0);
    DRIVER("cuGraphInstantiateWithFlags", "hipGraphInstantiateWithFlags", &executable, graph, 0, 0);
    OK(biplane_check(device));
    for (int round = 0; round < 3; round++) {
        DRIVER("cuGraphLaunch", "hipGraphLaunch", executable, stream, 0, 0);
        DRIVER("cuStreamSynchronize", "hipStreamSynchronize", stream, 0, 0, 0);
        FAILS(biplane_check(device), FAULT, "the len is 999");
    }
    DRIVER("cuMemcpyDtoH_v2", "hipMemcpyDtoH", values, y, BYTES, 0);
    for (int at = 0; at < LEN; at++) CHECK(values[at] == 8);
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static void time_launches(BiplaneDevice *device, BiplaneKernel *saxpy, void *stream, uint64_t x, uint64_t y) {
    enum { SAMPLES = 101, BATCH = 200 };
    double times[SAMPLES];
    for (int sample = 0; sample < SAMPLES; sample++) {
        double start = seconds();
        for (int at = 0; at < BATCH; at++) OK(launch_saxpy(saxpy, stream, buffer(x, BYTES), buffer(y, BYTES)));
        times[sample] = (seconds() - start) / BATCH;
        OK(biplane_synchronize(device, stream));
    }
    qsort(times, SAMPLES, sizeof *times, compare);
    printf("a launch takes the host %.2f us, with the driver's part (median)\n", 1e6 * times[SAMPLES / 2]);
}

/* With memory and a stream that the library knows nothing of. */
static void test_own(BiplaneDevice *device, BiplaneKernel *saxpy, int ordinal, bool is_card, bool times) {
    void *context, *stream;
    uint64_t x, y;
    if (is_cuda) {
        DRIVER("cuDeviceGet", "", &ordinal, ordinal, 0, 0);
        DRIVER("cuDevicePrimaryCtxRetain", "", &context, ordinal, 0, 0);
    }
    DRIVER("cuCtxPushCurrent_v2", "hipSetDevice", is_cuda ? (uint64_t)context : (uint64_t)ordinal, 0, 0, 0);
    DRIVER("cuStreamCreate", "hipStreamCreateWithFlags", &stream, 1, 0, 0);
    DRIVER("cuMemAlloc_v2", "hipMalloc", &x, BYTES, 0, 0);
    DRIVER("cuMemAlloc_v2", "hipMalloc", &y, 2 * BYTES, 0, 0);
    DRIVER("cuMemsetD32Async", "hipMemsetD32Async", x, 0x3f800000, LEN, stream);
    DRIVER("cuMemsetD32Async", "hipMemsetD32Async", y, 0, 2 * LEN, stream);
    test_refusals(saxpy, stream, x, y);
    OK(launch_saxpy(saxpy, stream, buffer(x, BYTES), buffer(y, BYTES)));
    OK(biplane_synchronize(device, stream));
    if (is_card) test_capture(device, saxpy, stream, x, y);
    if (times) time_launches(device, saxpy, stream, x, y);
    /* The library keeps no hold on it. */
    DRIVER("cuStreamDestroy_v2", "hipStreamDestroy", stream, 0, 0, 0);
    OK(biplane_check(device));
}

int main(int count, char **words) {
    CHECK(count >= 3 && !*biplane_last_error());
    test_targets();
    test_dims();
    BiplaneBundle *bundle = test_bundles(words[1]);

    BiplaneDevice *device;
    BiplaneDeviceInfo info;
    BiplaneKernel *saxpy, *widen;
    FAILS(biplane_device_open("tpu:0", &device), NO_DEVICE, "names no device");
    OK(biplane_device_open(words[2], &device));
    OK(biplane_device_info(device, &info));
    CHECK(!strcmp(info.name, words[2]) && info.processors > 0 && info.target->instruction_count > 0);
    test_configs(device);
    FAILS(biplane_kernel_open(device, bundle, "paint", &saxpy), NOT_BUNDLED, "the bundle has saxpy, widen");
    OK(biplane_kernel_open(device, bundle, "saxpy", &saxpy));
    OK(biplane_kernel_open(device, bundle, "widen", &widen));
    biplane_bundle_close(bundle);

    bool is_simulated = !strncmp(info.name, "sim:", 4), computes = is_simulated || info.is_card;
    is_cuda = !strncmp(info.name, "cuda:", 5);
    if (is_simulated) FAILS(biplane_synchronize(device, &info), INVALID_ARGUMENT, "must be null");
    else test_own(device, saxpy, atoi(strchr(info.name, ':') + 1), info.is_card, count > 3);
    if (computes) test_results(device, saxpy, widen);

    biplane_kernel_close(widen);
    biplane_device_close(device);
    biplane_kernel_close(saxpy);
    printf("passed on %s; results: %s\n", words[2], computes ? "checked" : "none");
    return 0;
}

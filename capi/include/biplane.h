/* Biplane's C library. It is generated from capi/src, so change that and not this.
 *
 * A function that can fail returns a BiplaneStatus, and biplane_last_error() then says why. Results are written
 * through the last pointers, and only on success. A null pointer is refused unless a function says otherwise; any
 * other must be valid. Text is UTF-8, and ends with a zero. Threads may share every handle until it is closed, and
 * handles may be closed in any order. */

#ifndef BIPLANE_H
#define BIPLANE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Each thread's own multiply-adds.
#define BIPLANE_MULTIPLY_ADD 0

// A plane's native or virtual instruction.
#define BIPLANE_MATRIX 1

// The instruction of four planes that is as wide as the tile.
#define BIPLANE_WARPGROUP 2

// Row after row of tiles.
#define BIPLANE_ORDER_PLAIN 0

// Column after column.
#define BIPLANE_ORDER_TRANSPOSED 1

// Column after column, within each band of rows.
#define BIPLANE_ORDER_GROUPED 2

// The most loops of an operation.
#define BIPLANE_MOST_LOOPS 16

// How a call ended.
typedef enum BiplaneStatus {
    // It succeeded.
    BIPLANE_STATUS_OK = 0,
    // An argument does not fit.
    BIPLANE_STATUS_INVALID_ARGUMENT = 1,
    // There is no such device, or its driver cannot be used.
    BIPLANE_STATUS_NO_DEVICE = 2,
    // The bundle cannot be read, or is cut or damaged.
    BIPLANE_STATUS_BAD_BUNDLE = 3,
    // The bundle lacks the chip, the kernel or the variant.
    BIPLANE_STATUS_NOT_BUNDLED = 4,
    // The device or the host has no room.
    BIPLANE_STATUS_OUT_OF_MEMORY = 5,
    // A kernel did what would have been a panic in Rust, or the simulator stopped it. The device goes on working.
    BIPLANE_STATUS_FAULT = 6,
    // The driver failed.
    BIPLANE_STATUS_DRIVER = 7,
    // A bug in Biplane.
    BIPLANE_STATUS_PANIC = 8,
} BiplaneStatus;

// Compiled kernels for some chips.
typedef struct BiplaneBundle BiplaneBundle;

// A lowering configuration of the tiled schedule. It never changes.
typedef struct BiplaneConfig BiplaneConfig;

// An open card, or a simulator.
typedef struct BiplaneDevice BiplaneDevice;

// One entry point of a bundle, on one device.
typedef struct BiplaneKernel BiplaneKernel;

// The type of an argument, or of a matrix's elements: one of the numbers from `BIPLANE_BUFFER` on.
typedef uint32_t BiplaneType;

// One parameter of a kernel. A Rust struct is its fields, named by position, as in "params.0".
typedef struct BiplaneParameter {
    // As in the source.
    const char *name;
    // What it takes.
    BiplaneType type;
    // For a buffer, whether the kernel only reads it.
    bool is_read_only;
    // For a buffer, the size of an element.
    uint64_t element_bytes;
} BiplaneParameter;

// What a launch of a kernel takes. Its pointers last as long as the kernel.
typedef struct BiplaneKernelInfo {
    // The target that its code is for, which may be older than the device's.
    const char *chip;
    // The threads of a block along x, y and z.
    uint32_t block[3];
    // The lanes in a plane.
    uint32_t plane_width;
    // The most shared memory that it takes, apart from what a launch adds.
    uint64_t shared_bytes;
    // In order.
    const struct BiplaneParameter *parameters;
    // The number of those.
    size_t parameter_count;
} BiplaneKernelInfo;

// The main choices of a configuration. Its JSON has all of them.
typedef struct BiplaneConfigFields {
    // The rows and columns of the result that a block computes, and how much of k it takes in a step.
    size_t tile[3];
    // The planes that multiply, along m and along n.
    size_t planes[2];
    // BIPLANE_MULTIPLY_ADD, BIPLANE_MATRIX or BIPLANE_WARPGROUP.
    uint32_t instruction;
    // For BIPLANE_MATRIX, the name of one of the target's instructions. Otherwise null.
    const char *instruction_name;
    // How many steps' factors shared memory holds.
    size_t stages;
    // How many blocks share the k of one tile.
    size_t split_k;
    // How many blocks fetch a factor together.
    size_t cluster;
    // Whether later steps' factors are fetched while this one's are multiplied.
    bool prefetch;
    // Whether tiles in shared memory are swizzled to suit the banks.
    bool avoid_bank_conflicts;
    // Whether blocks gather a factor that is no plain matrix as they load it, and no first kernel unfolds it.
    bool implicit_gemm;
    // The order in which blocks take tiles: one of BIPLANE_ORDER_*.
    uint32_t order;
    // For BIPLANE_ORDER_GROUPED, the rows of tiles in a band. Otherwise zero.
    size_t group_rows;
} BiplaneConfigFields;

// A configuration as fields and as text. Its pointers last as long as the configuration.
typedef struct BiplaneConfigInfo {
    // As `biplane_config_make` takes them.
    struct BiplaneConfigFields fields;
    // As `biplane_config_parse` takes it, and as exported tuning results have it.
    const char *json;
    // One line for people.
    const char *description;
} BiplaneConfigInfo;

// A batch of products of an m×k and a k×n matrix. Each matrix is dense and aligned, and the result is row after row.
typedef struct BiplaneProduct {
    // The number of products.
    size_t batch;
    // The rows of the result.
    size_t m;
    // Its columns.
    size_t n;
    // What is summed over.
    size_t k;
    // The types of the left factor, the right one and the result.
    BiplaneType elements[3];
    // Whether each factor is column after column.
    bool is_transposed[2];
    // Whether the card may cut the fractions of f32 factors to 10 bits.
    bool tf32;
} BiplaneProduct;

// Which lane and slot holds each element of an operand. Each field is {rows, columns}: along an axis, the operand is
// `outer` repeats of `thread` lanes that each hold `element` neighbours. All are zero for one that is in shared memory.
typedef struct BiplaneLayout {
    // The repeats.
    uint32_t outer[2];
    // The lanes.
    uint32_t thread[2];
    // The difference in lane number between neighbours along the axis.
    uint32_t tstrides[2];
    // The neighbours in a lane.
    uint32_t element[2];
} BiplaneLayout;

// D = A × B + C, where A is m×k, B is k×n, and C and D are m×n.
typedef struct BiplaneMatrixInstruction {
    // The vendor's mnemonic, or a virtual instruction's own name.
    const char *name;
    // The rows of A and C.
    uint32_t m;
    // The columns of B and C.
    uint32_t n;
    // The columns of A, and the rows of B.
    uint32_t k;
    // How many separate products of that size it makes.
    uint32_t blocks;
    // How many planes issue it together, each with a share of the rows: 1, or 4 for wgmma.
    uint32_t planes;
    // The types of A, B and C.
    BiplaneType elements[3];
    // Of A, B and C, in the first block and the first plane.
    struct BiplaneLayout layouts[3];
    // How many elements of A, B and C each lane holds.
    uint32_t slots[3];
    // For a virtual instruction, the position in the target's list of the one that it runs, once or more, with k in
    // another order. Otherwise -1.
    int32_t native;
} BiplaneMatrixInstruction;

// A chip that kernels are compiled for. It lasts as long as the library is loaded.
typedef struct BiplaneTarget {
    // Such as "sm_90a" or "gfx942".
    const char *name;
    // The lanes in a plane.
    uint32_t plane_width;
    // The most threads in a block.
    uint32_t max_block_threads;
    // The most shared memory of a block.
    uint64_t max_shared_bytes;
    // Those of one plane come first. Among those for the same types, the best is first.
    const struct BiplaneMatrixInstruction *instructions;
    // The number of those.
    size_t instruction_count;
} BiplaneTarget;

// What a device is. Its pointers last as long as the device.
typedef struct BiplaneDeviceInfo {
    // Such as "cuda:0".
    const char *name;
    // What the driver calls it.
    const char *model;
    // What its kernels are compiled for.
    const struct BiplaneTarget *target;
    // The size of its memory.
    uint64_t memory_bytes;
    // The number of multiprocessors, or compute units.
    uint32_t processors;
    // False for a simulator, and for a driver that is made for tests.
    bool is_card;
} BiplaneDeviceInfo;

// Some loops, as positions among all of them; or a number for each of some loops.
typedef struct BiplaneLoops {
    // How many items there are.
    size_t count;
    // Zeros follow them.
    int32_t items[BIPLANE_MOST_LOOPS];
} BiplaneLoops;

// The loops of a contraction.
typedef struct BiplaneContractionDims {
    // Of both operands and the result.
    struct BiplaneLoops batch;
    // Of the first operand and the result.
    struct BiplaneLoops m;
    // Of the second operand and the result.
    struct BiplaneLoops n;
    // Of both operands, and reduced.
    struct BiplaneLoops k;
} BiplaneContractionDims;

// The loops of a convolution of an image, the first operand, with a filter.
typedef struct BiplaneConvolutionDims {
    // Of the image and the result.
    struct BiplaneLoops batch;
    // The result's loops that move a window over the image.
    struct BiplaneLoops output_image;
    // Of the filter and the result.
    struct BiplaneLoops output_channel;
    // For each loop of `output_image`, the one that runs within its window.
    struct BiplaneLoops filter_loop;
    // Of the image and the filter, and reduced.
    struct BiplaneLoops input_channel;
    // Of the image, the filter and the result: groups, or the channels of a depthwise convolution.
    struct BiplaneLoops depth;
    // The factor of each loop of `output_image`.
    struct BiplaneLoops strides;
    // The factor of each loop of `filter_loop`.
    struct BiplaneLoops dilations;
} BiplaneConvolutionDims;

// What lies within an operation. The answers are those of MLIR's linalg.
typedef struct BiplaneDims {
    // Whether the operation is nothing but its contraction.
    bool is_contraction;
    // Whether it has one. If not, that has no loops.
    bool has_contraction;
    // Whether it has a convolution, or with one operand a pooling. If not, that has no loops.
    bool has_convolution;
    // Loops that play no part in one, such as a convolution's windows, are left out.
    struct BiplaneContractionDims contraction;
    // Likewise.
    struct BiplaneConvolutionDims convolution;
} BiplaneDims;

// Memory on the device.
typedef struct BiplaneBuffer {
    // A `CUdeviceptr`, or a device pointer as a number.
    uint64_t address;
    // A whole number of elements. The kernel's accesses are checked against it.
    uint64_t bytes;
} BiplaneBuffer;

// An argument's value. An f16 or a bf16 is its bits, in `u16`.
typedef union BiplaneValue {
    struct BiplaneBuffer buffer;
    int8_t i8;
    int16_t i16;
    int32_t i32;
    int64_t i64;
    uint8_t u8;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    float f32;
    double f64;
} BiplaneValue;

// What a launch passes for one parameter.
typedef struct BiplaneArgument {
    // The parameter's very type.
    BiplaneType type;
    // The member of that type.
    union BiplaneValue value;
} BiplaneArgument;

// An element of an operand of a matrix instruction.
typedef struct BiplanePosition {
    // Which of the instruction's separate products it is in.
    uint32_t block;
    // Its row there.
    uint32_t row;
    // Its column there.
    uint32_t column;
} BiplanePosition;

#define BIPLANE_BUFFER 1

#define BIPLANE_I8 2

#define BIPLANE_I16 3

#define BIPLANE_I32 4

#define BIPLANE_I64 5

// Also Rust's `bool`.
#define BIPLANE_U8 6

#define BIPLANE_U16 7

#define BIPLANE_U32 8

// Also Rust's `usize`.
#define BIPLANE_U64 9

#define BIPLANE_F16 10

#define BIPLANE_BF16 11

#define BIPLANE_F32 12

#define BIPLANE_F64 13

// This and the rest are only for matrices.
#define BIPLANE_TF32 14

#define BIPLANE_F8E4M3 15

#define BIPLANE_F8E5M2 16

#define BIPLANE_F8E4M3_FNUZ 17

#define BIPLANE_F8E5M2_FNUZ 18

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Why this thread's latest call that failed did so. It lasts until the thread's next such call.
const char *biplane_last_error(void);

// Reads a bundle's file. A bundle is code, as a shared library is: its checksum finds damage, but not malice.
enum BiplaneStatus biplane_bundle_open(const char *path, struct BiplaneBundle **bundle);

// The same for a file in memory, which is copied.
enum BiplaneStatus biplane_bundle_from_bytes(const void *bytes, size_t len, struct BiplaneBundle **bundle);

// Closes a bundle. Its kernels go on working. It takes null.
void biplane_bundle_close(struct BiplaneBundle *bundle);

// Gives a line for each chip, with its formats and kernels. The text lasts as long as the bundle.
enum BiplaneStatus biplane_bundle_describe(const struct BiplaneBundle *bundle, const char **description);

// Finds a kernel by name, in the best code that a bundle has for a device. If it is not there, the error lists what is.
enum BiplaneStatus biplane_kernel_open(const struct BiplaneDevice *device,
                                       const struct BiplaneBundle *bundle,
                                       const char *name,
                                       struct BiplaneKernel **kernel);

// Closes a kernel. Its code stays loaded until its device closes. It takes null.
void biplane_kernel_close(struct BiplaneKernel *kernel);

// Says what a launch of a kernel takes.
enum BiplaneStatus biplane_kernel_info(const struct BiplaneKernel *kernel, struct BiplaneKernelInfo *info);

// Reads a configuration from JSON.
enum BiplaneStatus biplane_config_parse(const char *json, struct BiplaneConfig **config);

// Makes a configuration. Its other choices are those of `base`, or for null their defaults.
enum BiplaneStatus biplane_config_make(const struct BiplaneConfigFields *fields,
                                       const struct BiplaneConfig *base,
                                       struct BiplaneConfig **config);

// Frees a configuration. It takes null.
void biplane_config_close(struct BiplaneConfig *config);

// Gives a configuration as fields and as text.
enum BiplaneStatus biplane_config_info(const struct BiplaneConfig *config, struct BiplaneConfigInfo *info);

// Succeeds if a configuration can serve a product on a device. If not, the error names the limit that it breaks.
enum BiplaneStatus biplane_config_validate(const struct BiplaneDevice *device,
                                           const struct BiplaneProduct *product,
                                           const struct BiplaneConfig *config);

// Gives up to `capacity` valid configurations for a product on a device, the most promising first. Close each.
enum BiplaneStatus biplane_config_candidates(const struct BiplaneDevice *device,
                                             const struct BiplaneProduct *product,
                                             size_t capacity,
                                             struct BiplaneConfig **configs,
                                             size_t *count);

// Opens "cuda:N" or "hip:N", or with the library's feature `simulator` also "sim:TARGET". For null, it opens the card
// that BIPLANE_DEVICE names, or else the first. It allocates and waits, so call it before any capture starts.
enum BiplaneStatus biplane_device_open(const char *name, struct BiplaneDevice **device);

// Closes a device, once its kernels are closed too. By then their launches must be done, and no graph of them may be
// replayed again. It takes null.
void biplane_device_close(struct BiplaneDevice *device);

// Says what a device is.
enum BiplaneStatus biplane_device_info(const struct BiplaneDevice *device, struct BiplaneDeviceInfo *info);

// Waits for a stream, and reports the first fault in the launches that were given it.
enum BiplaneStatus biplane_synchronize(const struct BiplaneDevice *device, void *stream);

// Reports a fault of any launch that has run, in a replayed graph too; one for each call. It waits for no launch, so
// first wait in your own way.
enum BiplaneStatus biplane_check(const struct BiplaneDevice *device);

// Infers dimensions from the names of an operation's loops, and from the maps of its one or two operands and then of
// its result. A map is indices with commas between them, such as "n, h*2+r, c". No device is needed.
enum BiplaneStatus biplane_infer_dims(const char *const *loops,
                                      size_t loop_count,
                                      const char *const *maps,
                                      size_t map_count,
                                      struct BiplaneDims *dims);

// Queues a kernel on a `CUstream` or a `hipStream_t` of its device, or for null on the legacy default stream. The
// stream may be being captured. Each block gets `shared_bytes` for the kernel's shared slices.
//
// The number, types and alignment of the arguments are checked. The rest is yours to see to: each buffer is this
// device's until the launch is done, and one that is written overlaps no other; a view's sizes and strides lie within
// its buffer; an enum's tag is one of its own; and what an `unsafe` kernel asks for holds.
enum BiplaneStatus biplane_launch(const struct BiplaneKernel *kernel,
                                  void *stream,
                                  uint64_t blocks_x,
                                  uint64_t blocks_y,
                                  uint64_t blocks_z,
                                  uint64_t shared_bytes,
                                  const struct BiplaneArgument *arguments,
                                  size_t argument_count);

// Allocates zeros on the device, at a multiple of 256. Launches take any other library's memory as well.
enum BiplaneStatus biplane_allocate(const struct BiplaneDevice *device, size_t bytes, uint64_t *address);

// Frees what `biplane_allocate` gave, which no queued launch may use. Closing the device does so too.
enum BiplaneStatus biplane_free(const struct BiplaneDevice *device, uint64_t address);

// Copies to memory from `biplane_allocate`, and waits for the copy. It waits for no launch.
enum BiplaneStatus biplane_write(const struct BiplaneDevice *device, uint64_t to, const void *from, size_t bytes);

// Copies from memory from `biplane_allocate`, likewise.
enum BiplaneStatus biplane_read(const struct BiplaneDevice *device, void *to, uint64_t from, size_t bytes);

// Gives every target. No device is needed.
enum BiplaneStatus biplane_targets(const struct BiplaneTarget **targets, size_t *count);

// Gives the target with a name.
enum BiplaneStatus biplane_target_named(const char *name, const struct BiplaneTarget **target);

// Gives the element that a slot of a lane holds, for a position in a target's instructions and the operand A (0), B (1)
// or C (2). Lanes are counted through all the instruction's planes.
enum BiplaneStatus biplane_matrix_position(const struct BiplaneTarget *target,
                                           size_t instruction,
                                           uint32_t operand,
                                           uint32_t lane,
                                           uint32_t slot,
                                           struct BiplanePosition *position);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* BIPLANE_H */

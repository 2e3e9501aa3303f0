/* The formats in which numbers are stored, and the traits of those that a table can have. */
#pragma once

#include <stdint.h>

typedef enum {
    CK_F32, CK_F64, CK_F16, CK_BF16, CK_BOOL,
    CK_I8, CK_I16, CK_I32, CK_I64, CK_U8, CK_U16, CK_U32, CK_U64,
    CK_OPAQUE, /* Can be copied, but not computed with. The quantised formats follow. */
    CK_ROWWISE8, CK_ROWWISE4,
    CK_Q8_0, CK_Q4_0, CK_Q4_1, CK_Q5_0, CK_Q5_1, CK_Q4_K, CK_Q5_K, CK_Q6_K, /* The block formats. */
    CK_N_FORMATS
} ck_format;

/* A row is a whole number of blocks, and then a trailer. */
typedef struct {
    const char *name;
    int block_values, block_bytes, trailer_bytes;
    const char *limits; /* Of a row that can be encoded, for the error message. */
    /* If a table has no larger value, its error is over twice the usual. Measured on normal values. */
    double least_size;
    /* In a block format, the values of a sub-block share a scale. Each is (code - zero_point) * scale
     * or, if the zero point is 0, code * scale + bias. */
    int code_bits, sub_block_values, zero_point;
} ck_traits;

static const ck_traits CK_TRAITS[CK_N_FORMATS] = {
    [CK_F32] = {"float32", 1, 4},
    [CK_F64] = {"float64", 1, 8},
    [CK_F16] = {"float16", 1, 2},
    [CK_BF16] = {"bfloat16", 1, 2},
    [CK_BOOL] = {"bool", 1, 1},
    [CK_ROWWISE8] = {"rowwise8", 1, 1, 8, "its scale and bias must fit in float32", 2e-6},
    [CK_ROWWISE4] = {"rowwise4", 2, 1, 4, "its scale and bias must fit in float16", 1e-6},
    [CK_Q8_0] = {"Q8_0", 32, 34, 0, "its scales must fit in float16", 5e-4, 8, 32, 128},
    [CK_Q4_0] = {"Q4_0", 32, 18, 0, "its scales must fit in float16", 2e-6, 4, 32, 8},
    [CK_Q4_1] = {"Q4_1", 32, 20, 0, "its scales and biases must fit in float16", 5e-6, 4, 32, 0},
    [CK_Q5_0] = {"Q5_0", 32, 22, 0, "its scales must fit in float16", 1e-5, 5, 32, 16},
    [CK_Q5_1] = {"Q5_1", 32, 24, 0, "its scales and biases must fit in float16", 2e-5, 5, 32, 0},
    [CK_Q4_K] = {"Q4_K", 256, 144, 0, "its scales and biases must fit in float16", 1e-6, 4, 32, 0},
    [CK_Q5_K] = {"Q5_K", 256, 176, 0, "its scales and biases must fit in float16", 2e-6, 5, 32, 0},
    [CK_Q6_K] = {"Q6_K", 256, 210, 0, "its scales must fit in float16", 3e-6, 6, 16, 32},
};
#define CK_MAX_BLOCK_VALUES 256

static inline const ck_traits *ck_traits_of(int format) { return &CK_TRAITS[format]; }

static inline int is_quantized(ck_format format) { return format > CK_OPAQUE; }

static inline __attribute__((always_inline)) int64_t bytes_of(ck_format format, int64_t count) {
    return count * CK_TRAITS[format].block_bytes / CK_TRAITS[format].block_values;
}

/* GGUF's. gguf.h says what their headers have. */
#define CK_BLOCK_FORMATS(X)                                                \
    X(CK_Q8_0, q8_0) X(CK_Q4_0, q4_0) X(CK_Q4_1, q4_1) X(CK_Q5_0, q5_0) \
    X(CK_Q5_1, q5_1) X(CK_Q4_K, q4_k) X(CK_Q5_K, q5_k) X(CK_Q6_K, q6_k)

/* Each of these has <name>_decode() and <name>_encode(), which is all that an op needs. */
#define CK_QUANTIZED_FORMATS(X) X(CK_ROWWISE8, rowwise8) X(CK_ROWWISE4, rowwise4) CK_BLOCK_FORMATS(X)

/* These also get float32 loops that convert as they load. That takes <name>_load() and, for a
 * quantised format, values of the form code * scale + bias and <name>_scale_and_bias(), from which
 * <name>_decode() follows. */
#define CK_FUSED_QUANTIZED_FORMATS(X) X(CK_ROWWISE8, rowwise8) X(CK_ROWWISE4, rowwise4)
#define CK_FUSED_FORMATS(X) X(CK_F16, float16) X(CK_BF16, bfloat16) CK_FUSED_QUANTIZED_FORMATS(X)

/* Whether the loops of a working type read contiguous rows of a format as they are. */
static inline int ck_has_fused_loops(ck_format format, ck_format working) {
#define CK_OR_IS(fused, name) || (format == fused && working == CK_F32)
    return format == working CK_FUSED_FORMATS(CK_OR_IS);
}

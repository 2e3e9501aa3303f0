/* Every format behind one set of functions. Given a constant `format`, each is that format's code. */
#pragma once

#include "../vec/vec.h"
#include "traits.h"

#if CK_BITS == 32
#include "bfloat16.h"
#include "float16.h"
#include "rowwise.h"
#include "rowwise4.h"
#include "rowwise8.h"

#include "gguf.h"
#include "k_encoding.h"
#include "q4_0.h"
#include "q4_1.h"
#include "q4_k.h"
#include "q5_0.h"
#include "q5_1.h"
#include "q5_k.h"
#include "q6_k.h"
#include "q8_0.h"
CK_BLOCK_FORMATS(DEFINE_ROW_FUNCTIONS)

#define FOR_TABLE_FORMATS(X) X(CK_F32, float32) CK_FUSED_FORMATS(X)
#else
#define FOR_TABLE_FORMATS(X) X(CK_F64, float64)
#endif

/* For the working type and, in float, bool and the fused formats. Quantised ones give their codes. */
INLINE vec load_as(ck_format format, const char *p, int64_t n) {
#if CK_BITS == 32
    if (format != CK_F32) {
        vec tail;
        if (!IS_FULL(n)) {
            tail = load_bytes(p, bytes_of(format, n));
            p = (const char *)&tail;
        }
#define LOAD_IF(stored, name) if (format == stored) return name##_load(p);
        CK_FUSED_FORMATS(LOAD_IF)
        return minimum(__builtin_convertvector(load_u8(p), vec), splat(1));
    }
#endif
    return load_n(p, n, 0);
}

INLINE void read_scale_and_bias(ck_format format, const char *trailer, vec *scale, vec *bias) {
#if CK_BITS == 32
#define READ_IF(stored, name) if (format == stored) name##_scale_and_bias(trailer, scale, bias);
    CK_FUSED_QUANTIZED_FORMATS(READ_IF)
#endif
}

/* A vector of values, given the scale and the bias of a quantised row. */
INLINE vec load_decoded(ck_format format, const char *p, vec scale, vec bias) {
#if CK_BITS == 32 && defined(CK_TARGET_avx512) /* A vector holds the values of all sixteen codes. */
    if (format == CK_ROWWISE4) return look_up_nibbles(p, mul_add(to_floats(lane_numbers()), scale, bias));
#endif
    const vec v = load_as(format, p, LANES);
    return is_quantized(format) ? mul_add(v, scale, bias) : v;
}

/* `n` decoded values from `col` on, and then zeros. */
INLINE vec load_values(ck_format format, const char *row, int64_t n_cols, int64_t col, int64_t n) {
    const vec v = load_as(format, row + bytes_of(format, col), n);
    if (!is_quantized(format)) return v;
    vec scale, bias;
    read_scale_and_bias(format, row + bytes_of(format, n_cols), &scale, &bias);
    return choose(key_greater(splat_key(n), lane_numbers()), mul_add(v, scale, bias), splat(0));
}

#if CK_BITS == 32
#define DEFINE_DECODE(format, name)                                                                \
    INLINE void name##_decode(const char *codes, const char *trailer, int64_t count, float *dst) { \
        vec scale, bias;                                                                           \
        name##_scale_and_bias(trailer, &scale, &bias);                                             \
        EACH_VECTOR(i, n, count, {                                                                 \
            store_n(dst + i, n, mul_add(load_as(format, codes + bytes_of(format, i), n), scale, bias)); \
        });                                                                                        \
    }
CK_FUSED_QUANTIZED_FORMATS(DEFINE_DECODE)
#endif

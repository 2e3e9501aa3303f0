/* Conversions between the stored formats and the working type. */
#pragma once

#include "../formats/formats.h"
#include "../vec/vec.h"

/* Lets a macro or an inlined function see `value` as a constant. */
#define CASE(value, call) case value: call(value); break

/* The compiler vectorises this. */
#define CONVERT_CASE(format, type, value)                \
    case format:                                         \
        for (int64_t i = 0; i < count; i++) {            \
            type x;                                      \
            memcpy(&x, src + i * sizeof x, sizeof x);    \
            dst[i] = value;                              \
        }                                                \
        break

static inline void widen(const char *src, ck_format format, int64_t count, real *dst) {
    const int64_t whole = count - count % LANES;
    (void)whole;
    switch (format) {
#if CK_BITS == 32
#define WIDEN(from)                                                                 \
    _Pragma("GCC unroll 4") for (int64_t i = 0; i < whole; i += LANES)              \
        store(dst + i, load_as(from, src + bytes_of(from, i), LANES));              \
    if (whole < count)                                                              \
        store_part(dst + whole, count - whole, load_as(from, src + bytes_of(from, whole), count - whole))
    CASE(CK_F16, WIDEN);
    CASE(CK_BF16, WIDEN);
    CASE(CK_BOOL, WIDEN);
    CONVERT_CASE(CK_F64, double, x);
#else
    CONVERT_CASE(CK_F16, uint16_t, from_f16(x));
    CONVERT_CASE(CK_BF16, uint16_t, from_bf16(x));
    CONVERT_CASE(CK_BOOL, uint8_t, x != 0);
    CONVERT_CASE(CK_F32, float, x);
#endif
    CONVERT_CASE(CK_I8, int8_t, x);
    CONVERT_CASE(CK_I16, int16_t, x);
    CONVERT_CASE(CK_I32, int32_t, x);
    CONVERT_CASE(CK_I64, int64_t, x);
    CONVERT_CASE(CK_U8, uint8_t, x);
    CONVERT_CASE(CK_U16, uint16_t, x);
    CONVERT_CASE(CK_U32, uint32_t, x);
    CONVERT_CASE(CK_U64, uint64_t, x);
    default: break;
    }
}

/* A cache line is streamed whole or not at all. These are the columns of a row's whole ones. */
typedef struct {
    int64_t first, end;
} whole_lines;

INLINE whole_lines find_whole_lines(const void *row, int64_t cols, int64_t itemsize) {
    const int64_t first = least(cols, (-(uintptr_t)row % CACHE_LINE) / itemsize);
    const int64_t end = cols - (cols - first) % (CACHE_LINE / itemsize);
    if (end < cols) prefetch(row, end * itemsize);
    return (whole_lines){first, end};
}

#if CK_BITS == 32
INLINE void store_as(ck_format format, char *p, int64_t n, vec v, int stream) {
    char halves[VEC_BYTES];
    if (format == CK_F16) float16_store(halves, v);
    else bfloat16_store(halves, v);
    if (stream) stream_half_vector(p, halves);
    else if (IS_FULL(n)) memcpy(p, halves, 2 * LANES);
    else copy_short(p, halves, 2 * n);
}

INLINE void narrow_to_halves(ck_format format, const real *src, int64_t count, char *dst, int stream) {
    const whole_lines lines = stream ? find_whole_lines(dst, count, 2) : (whole_lines){count, count};
    EACH_VECTOR(i, n, lines.first, { store_as(format, dst + 2 * i, n, load_n(src + i, n, 0), 0); });
    _Pragma("GCC unroll 4") for (int64_t i = lines.first; i < lines.end; i += LANES)
        store_as(format, dst + 2 * i, LANES, load(src + i), 1);
    src += lines.end, dst += 2 * lines.end;
    EACH_VECTOR(i, n, count - lines.end, { store_as(format, dst + 2 * i, n, load_n(src + i, n, 0), 0); });
}
#endif

static inline void narrow(const real *src, int64_t count, ck_format format, char *dst, int stream) {
#define NARROW_EACH(type, convert)                       \
    for (int64_t i = 0; i < count; i++) {                \
        type x = convert(src[i]);                        \
        memcpy(dst + i * sizeof x, &x, sizeof x);        \
    }
    switch (format) {
#if CK_BITS == 32
    case CK_F16: narrow_to_halves(CK_F16, src, count, dst, stream); break;
    case CK_BF16: narrow_to_halves(CK_BF16, src, count, dst, stream); break;
    case CK_F64: NARROW_EACH(double, (double)) break;
#else
    case CK_F16: NARROW_EACH(uint16_t, to_f16) break;
    case CK_BF16: NARROW_EACH(uint16_t, to_bf16) break;
    case CK_F32: NARROW_EACH(float, (float)) break;
#endif
    default: break;
    }
}

/* Conversions between the stored formats and the working type. */
#include "vec/vec.h"

/* Lets a macro or an inlined function see `value` as a constant. */
#define CASE(value, call) case value: call(value); break

INLINE int64_t bytes_of(ck_format format, int64_t count) {
    switch (format) {
    case CK_Q4: return count / 2;
    case CK_Q8: case CK_BOOL: return count;
    case CK_F16: case CK_BF16: return 2 * count;
    default: return REAL_BYTES * count;
    }
}

/* For the working type and, in float, the formats that bytes_of() lists. Quantised formats give
 * their codes. */
INLINE vec load_as(ck_format format, const char *p, int64_t n) {
#if CK_BITS == 32
    if (format != CK_F32) {
        vec tail;
        if (!IS_FULL(n)) {
            tail = load_bytes(p, bytes_of(format, n));
            p = (const char *)&tail;
        }
        switch (format) {
        case CK_F16: return load_f16(p);
        case CK_BF16: return (vec)((uvec)load_u16(p) << 16);
        case CK_Q4: return __builtin_convertvector(load_nibbles(p), vec);
        case CK_Q8: return __builtin_convertvector(load_u8(p), vec);
        default: return minimum(__builtin_convertvector(load_u8(p), vec), splat(1));
        }
    }
#endif
    (void)format;
    return load_n(p, n, 0);
}

INLINE int is_quantized(ck_format format) { return format == CK_Q8 || format == CK_Q4; }

INLINE void read_scale_and_bias(ck_format format, const char *p, vec *scale, vec *bias) {
    if (format == CK_Q8) {
        float first, second;
        memcpy(&first, p, 4), memcpy(&second, p + 4, 4);
        *scale = splat(first), *bias = splat(second);
    }
#if CK_BITS == 32
    if (format == CK_Q4) {
        uvec halves = {0};
        memcpy(&halves, p, 4);
        vec pair = load_f16(&halves);
        *scale = splat(pair[0]), *bias = splat(pair[1]);
    }
#endif
}

/* load_as(), with `fill` in the lanes past `n`. */
INLINE vec load_filled(ck_format format, const char *p, int64_t n, real fill) {
    if (format == REAL_FORMAT) return load_n(p, n, fill);
    const vec v = load_as(format, p, n);
    return IS_FULL(n) ? v : choose(key_greater(splat_key(n), lane_numbers()), v, splat(fill));
}

/* For the working type and, in float, the half types. */
INLINE void store_as(ck_format format, char *p, int64_t n, vec v, int stream) {
#if CK_BITS == 32
    if (format != CK_F32) {
        char halves[VEC_BYTES];
        if (format == CK_F16) store_f16(halves, v);
        else store_u16(halves, (ivec)ROUND_OFF((uvec)choose(is_number(v), v, splat(NAN)), 16));
        if (stream) stream_half_vector(p, halves);
        else if (IS_FULL(n)) memcpy(p, halves, 2 * LANES);
        else copy_short(p, halves, 2 * n);
        return;
    }
#endif
    (void)format;
    if (stream) store_streaming(p, v);
    else store_n(p, n, v);
}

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

/* Stores `count` halves, of which value(i, n) gives n from the i-th on. */
#define STORE_HALVES(format, address, count, stream, value)                                            \
    do {                                                                                               \
        char *halves = address;                                                                        \
        const whole_lines lines = stream ? find_whole_lines(halves, count, 2) : (whole_lines){count, count}; \
        EACH_VECTOR(i, n, lines.first, { store_as(format, halves + 2 * i, n, value(i, n), 0); });      \
        _Pragma("GCC unroll 4") for (int64_t i = lines.first; i < lines.end; i += LANES)               \
            store_as(format, halves + 2 * i, LANES, value(i, LANES), 1);                               \
        EACH_VECTOR(i, n, count - lines.end, {                                                         \
            store_as(format, halves + 2 * (lines.end + i), n, value(lines.end + i, n), 0);             \
        });                                                                                            \
    } while (0)

static inline void narrow(const real *src, int64_t count, ck_format format, char *dst, int stream) {
#define NARROW_EACH(type, convert)                       \
    for (int64_t i = 0; i < count; i++) {                \
        type x = convert(src[i]);                        \
        memcpy(dst + i * sizeof x, &x, sizeof x);        \
    }
    switch (format) {
#if CK_BITS == 32
#define SOURCE(i, n) load_n(src + (i), n, 0)
    case CK_F16: STORE_HALVES(CK_F16, dst, count, stream, SOURCE); break;
    case CK_BF16: STORE_HALVES(CK_BF16, dst, count, stream, SOURCE); break;
    case CK_F64: NARROW_EACH(double, (double)) break;
#else
    case CK_F16: NARROW_EACH(uint16_t, to_f16) break;
    case CK_BF16: NARROW_EACH(uint16_t, to_bf16) break;
    case CK_F32: NARROW_EACH(float, (float)) break;
#endif
    default: break;
    }
}

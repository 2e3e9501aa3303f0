/* What the targets without mask registers share. avx512.h says what each operation means. */
#pragma once

#include "types.h"

typedef ivec mask;

INLINE mask less(vec a, vec b) { return (mask)(a < b); }
INLINE mask equal(vec a, vec b) { return (mask)(a == b); }
INLINE mask key_greater(ivec a, ivec b) { return (mask)(a > b); }
INLINE vec choose(mask m, vec yes, vec no) { return (vec)((m & (ivec)yes) | (~m & (ivec)no)); }
INLINE vec add_where(mask m, vec a, vec b) { return a + (vec)(m & (ivec)b); }

/* The low bits of `biased` are the exponent field of 2**n, which is 0 at `lowest`. */
#define before_scaling(x, lowest) maximum(lowest, x)
#define scale_above(x, lowest, p, n, biased) ((p) * (vec)((uvec)(biased) << MANTISSA_BITS))

INLINE_UNLESS_GENERIC vec load_bytes(const void *p, int64_t bytes) {
    vec v = {0};
    copy_short(&v, p, bytes);
    return v;
}

#if CK_BITS == 32
INLINE ivec load_nibbles(const void *p) {
    key packed = 0;
    memcpy(&packed, p, LANES / 2);
    return (splat_key(packed) >> (4 * lane_numbers())) & 15;
}
#endif

#if VEC_BYTES == 16 /* So few lanes are cheap to handle one by one. */
INLINE ivec key_max(ivec a, ivec b) { return (ivec)choose(key_greater(a, b), (vec)a, (vec)b); }
INLINE ivec key_min(ivec a, ivec b) { return (ivec)choose(key_greater(a, b), (vec)b, (vec)a); }

INLINE vec load_part(const void *p, int64_t n, vec fill) {
    UNROLLED for (int i = 0; i < LANES; i++)
        if (i < n) {
            real x;
            memcpy(&x, (const char *)p + i * REAL_BYTES, sizeof x);
            fill[i] = x;
        }
    return fill;
}

INLINE void store_part(void *p, int64_t n, vec v) {
    UNROLLED for (int i = 0; i < LANES; i++)
        if (i < n) {
            real x = v[i];
            memcpy((char *)p + i * REAL_BYTES, &x, sizeof x);
        }
}

INLINE unsigned mask_bits(mask m) {
    unsigned bits = 0;
    UNROLLED for (int i = 0; i < LANES; i++) bits |= m[i] & (1 << i);
    return bits;
}

#if CK_BITS == 32
INLINE vec even_lanes(vec a, vec b) { return (vec){a[0], a[2], b[0], b[2]}; }
INLINE vec odd_lanes(vec a, vec b) { return (vec){a[1], a[3], b[1], b[3]}; }
INLINE uvec load_every_fourth(const char *const *rows, int64_t at) { return (uvec)load(rows[0] + at); }
INLINE void store_u8(void *p, ivec v) { memcpy(p, (uint8_t[]){v[0], v[1], v[2], v[3]}, LANES); }
#else
INLINE vec even_lanes(vec a, vec b) { return (vec){a[0], b[0]}; }
INLINE vec odd_lanes(vec a, vec b) { return (vec){a[1], b[1]}; }
#endif

#define HAS_STREAMING 0
INLINE void store_streaming(void *p, vec v) { store(p, v); }
INLINE void stream_half_vector(void *p, const void *v) { memcpy(p, v, VEC_BYTES / 2); }
#endif

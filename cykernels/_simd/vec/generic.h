/* Any CPU: 16-byte vectors, which the compiler maps to whatever it has. */
#pragma once

#include "half.h"

#include "portable.h"

#define HAS_FMA 0

INLINE vec mul_add(vec a, vec b, vec c) { return a * b + c; }
INLINE vec maximum(vec a, vec b) { return choose(less(b, a), a, b); }
INLINE vec minimum(vec a, vec b) { return choose(less(a, b), a, b); }

#if CK_BITS == 32
INLINE ivec load_u8(const void *p) {
    const uint8_t *bytes = p;
    return (ivec){bytes[0], bytes[1], bytes[2], bytes[3]};
}

INLINE ivec load_u16(const void *p) {
    uint16_t halves[LANES];
    memcpy(halves, p, sizeof halves);
    return (ivec){halves[0], halves[1], halves[2], halves[3]};
}

INLINE_UNLESS_GENERIC vec load_f16(const void *p) {
    ivec v = load_u16(p);
    return (vec){from_f16(v[0]), from_f16(v[1]), from_f16(v[2]), from_f16(v[3])};
}

INLINE void store_u16(void *p, ivec v) {
    uint16_t halves[LANES] = {v[0], v[1], v[2], v[3]};
    memcpy(p, halves, sizeof halves);
}

INLINE_UNLESS_GENERIC void store_f16(void *p, vec v) {
    store_u16(p, (ivec){to_f16(v[0]), to_f16(v[1]), to_f16(v[2]), to_f16(v[3])});
}
#endif

/* NEON on 64-bit ARM. */
#pragma once

#include "half.h"

#include <arm_neon.h>

#include "portable.h"

#define HAS_FMA 1

#if CK_BITS == 32
#define ON_REALS(name) name##_f32
#else
#define ON_REALS(name) name##_f64
#endif

INLINE vec mul_add(vec a, vec b, vec c) { return ON_REALS(vfmaq)(c, a, b); }
INLINE vec maximum(vec a, vec b) { return ON_REALS(vmaxq)(a, b); }
INLINE vec minimum(vec a, vec b) { return ON_REALS(vminq)(a, b); }

#if CK_BITS == 32
INLINE uint16x4_t load_halves(const void *p) { return vreinterpret_u16_u8(vld1_u8(p)); }
INLINE void store_halves(void *p, uint16x4_t v) { vst1_u8(p, vreinterpret_u8_u16(v)); }

INLINE ivec load_u8(const void *p) {
    uint32_t bytes;
    memcpy(&bytes, p, sizeof bytes);
    return (ivec)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(bytes))));
}

INLINE ivec load_u16(const void *p) { return (ivec)vmovl_u16(load_halves(p)); }
INLINE vec load_f16(const void *p) { return vcvt_f32_f16(vreinterpret_f16_u16(load_halves(p))); }
INLINE void store_u16(void *p, ivec v) { store_halves(p, vmovn_u32((uint32x4_t)v)); }
INLINE void store_f16(void *p, vec v) { store_halves(p, vreinterpret_u16_f16(vcvt_f16_f32(v))); }
#endif

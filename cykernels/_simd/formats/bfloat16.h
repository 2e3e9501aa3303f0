/* The upper half of a float32. */
#pragma once

#include "../vec/vec.h"

INLINE vec bfloat16_load(const char *p) { return (vec)((uvec)load_u16(p) << 16); }

INLINE void bfloat16_store(char *p, vec v) {
    store_u16(p, (ivec)ROUND_OFF((uvec)choose(is_number(v), v, splat(NAN)), 16));
}

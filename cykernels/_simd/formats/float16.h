/* IEEE half precision. */
#pragma once

#include "../vec/vec.h"

INLINE vec float16_load(const char *p) { return load_f16(p); }
INLINE void float16_store(char *p, vec v) { store_f16(p, v); }

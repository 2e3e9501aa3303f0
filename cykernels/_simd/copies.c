/* The functions that only copy bytes, for one target. */
#include "copy.h"

#include "embedding.h"

static void swap_bytes(char *data, int64_t count, int64_t itemsize) {
#define SWAP_EACH(bits)                                \
    for (int64_t i = 0; i < count; i++) {              \
        uint##bits##_t x;                              \
        memcpy(&x, data + i * sizeof x, sizeof x);     \
        x = __builtin_bswap##bits(x);                  \
        memcpy(data + i * sizeof x, &x, sizeof x);     \
    }
    if (itemsize == 2) SWAP_EACH(16)
    if (itemsize == 4) SWAP_EACH(32)
    if (itemsize == 8) SWAP_EACH(64)
}

INSTALL(copies) {
    simd->can_stream = HAS_STREAMING;
#include "copies_api.h"
}

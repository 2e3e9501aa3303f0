/* The functions that only move data, for one target. */
#include "copy.h"
#include "integers.h"

#include "embedding.h"
#include "index_sample.h"

static void fence(void) { fence_streaming(); }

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

static void widen_ids(const char *src, ck_format format, int64_t count, int64_t *dst) {
    switch (format) {
    CONVERT_CASES_THAT_FIT_INT64;
    /* Wrapping round could make a bad id equal to a negative padding id. */
    CONVERT_CASE(CK_U64, uint64_t, x > INT64_MAX ? INT64_MAX : x);
    default: break;
    }
}

const ck_moves JOIN(ck_moves_, CK_TARGET) = {
    .streams = HAS_STREAMING,
    .fence = fence,
    .copy = copy,
    .zero = zero,
    .swap_bytes = swap_bytes,
    .widen_ids = widen_ids,
    .gather_rows = gather_rows,
    .pick = pick,
};

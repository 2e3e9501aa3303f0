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

/* Bit i tells whether byte i of 64 is not 0. */
INLINE uint64_t nonzero_bits(const char *bytes) {
    typedef char byte_vector __attribute__((vector_size(16)));
    typedef uint64_t word_vector __attribute__((vector_size(16)));
    uint64_t bits = 0;
    UNROLLED for (int at = 0; at < 64; at += 16) {
        byte_vector v;
        memcpy(&v, bytes + at, sizeof v);
        /* Each byte keeps its own bit, and the product adds up those of a word in its top byte. */
        const word_vector words = (word_vector)(v != 0) & 0x8040201008040201;
        UNROLLED for (int i = 0; i < 2; i++) bits |= words[i] * 0x0101010101010101 >> 56 << (at + 8 * i);
    }
    return bits;
}

static int64_t list_nonzero(const char *bytes, int64_t count, int64_t first, int64_t *places) {
    int64_t found = 0, at = 0;
    for (; at + 64 <= count; at += 64) {
        uint64_t bits = nonzero_bits(bytes + at);
        int64_t *place = places + found;
        found += __builtin_popcountll(bits);
        do /* Four at a time, whether or not there are so many, which no branch could predict. */
            UNROLLED for (int i = 0; i < 4; i++, bits &= bits - 1)
                *place++ = first + at + __builtin_ctzll(bits | 1ull << 63);
        while (bits);
    }
    for (; at < count; at++) places[found] = first + at, found += bytes[at] != 0;
    return found;
}

INSTALL(copies) {
    simd->can_stream = HAS_STREAMING;
#include "functions.inc"
}

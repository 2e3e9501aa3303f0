/* Unpacks a tile of the table into L1, with a row to a lane. What follows is then the same for all
 * formats, and needs no horizontal sums. */
#pragma once

#include "../formats/formats.h"
#include "../formats/rows.h"
#include "../vec/vec.h"

enum { TILE_VECTORS = 2, TILE_COLS = CK_MAX_BLOCK_VALUES };

typedef struct {
    sub_block sub_blocks[TILE_VECTORS][MAX_SUB_BLOCKS]; /* In the order of their steps. */
    vec sums[CK_QUERY_GROUP][TILE_VECTORS];
    int n_sub_blocks;
    /* The CPU's own prefetching cannot follow so many rows, so the next ones are fetched as one run. */
    uintptr_t ahead;
    int64_t ahead_step; /* For each sub-block of each pass over the tile. */
} tile;
_Static_assert(sizeof(tile) <= CK_UNPACKED_BYTES, "the work buffer is too small");

INLINE void prefetch_step(tile *t) {
    for (int64_t i = 0; i < t->ahead_step; i += CACHE_LINE) prefetch_far(NULL, t->ahead + i);
    t->ahead += t->ahead_step;
}

/* Rows past the table's end repeat its last one. */
INLINE void find_rows(const ck_rows *table, int64_t first, const char *rows[LANES]) {
    UNROLLED for (int r = 0; r < LANES; r++) rows[r] = row_at(table, least(first + r, table->n_rows - 1));
}

INLINE sub_block unpack(ck_format format, const char *const rows[LANES], int64_t at, int step) {
#define UNPACK_IF(stored, name) if (format == stored) return name##_unpack(rows, at, step);
    CK_BLOCK_FORMATS(UNPACK_IF)
    __builtin_unreachable();
}

INLINE void unpack_columns(ck_format format, const char *const shared_rows[LANES], int64_t col, int n_cols,
                           sub_block *restrict dst) {
    const ck_traits traits = CK_TRAITS[format];
    const char *rows[LANES]; /* A copy can stay in registers. */
    UNROLLED for (int r = 0; r < LANES; r++) rows[r] = shared_rows[r];
    const int64_t start = bytes_of(format, col), end = start + bytes_of(format, n_cols);
    _Pragma("GCC unroll 1") for (int64_t at = start; at < end; at += traits.block_bytes)
        UNROLLED for (int step = 0; step < traits.block_values / traits.sub_block_values; step++, dst++) {
            const sub_block s = unpack(format, rows, at, step);
            UNROLLED for (int i = 0; i < traits.sub_block_values / 4; i++) dst->codes[i] = s.codes[i];
            dst->scale = s.scale;
            if (!traits.zero_point) dst->bias = s.bias;
        }
}

#define DEFINE_UNPACK_COLUMNS(format, name)                                                   \
    NOINLINE void name##_unpack_columns(const char *const rows[LANES], int64_t col, int n_cols, \
                                        sub_block *restrict dst) {                            \
        unpack_columns(format, rows, col, n_cols, dst);                                       \
    }
CK_BLOCK_FORMATS(DEFINE_UNPACK_COLUMNS)

/* Fills one vector of the tile from the columns that start at `col`. */
static void fill_tile(const ck_rows *table, const char *const rows[LANES], int64_t col, tile *t, int vector) {
    const int n_cols = least(TILE_COLS, table->n_cols - col);
    t->n_sub_blocks = n_cols / CK_TRAITS[table->format].sub_block_values;
#define UNPACK_COLUMNS_IF(stored, name) \
    if (table->format == stored) name##_unpack_columns(rows, col, n_cols, t->sub_blocks[vector]);
    CK_BLOCK_FORMATS(UNPACK_COLUMNS_IF)
}

/* Unpacks rows so that each has a lane. What follows is then the same for all formats, and needs no
 * horizontal sums. */
#pragma once

#include "../formats/formats.h"
#include "../formats/rows.h"
#include "../vec/vec.h"

enum { PANEL_VECTORS = 2, PANEL_ROWS = PANEL_VECTORS * LANES, TILE_COLS = CK_MAX_BLOCK_VALUES };
_Static_assert(PANEL_VECTORS * MAX_SUB_BLOCKS * sizeof(sub_block) <= CK_UNPACKED_BYTES, "the work buffer is too small");

/* The CPU's own prefetching cannot follow so many rows, so the next ones are fetched as one run. */
typedef struct {
    uintptr_t address;
    int64_t step; /* For each sub-block of each pass. */
} prefetcher;

INLINE void prefetch_step(prefetcher *ahead) {
    for (int64_t i = 0; i < ahead->step; i += CACHE_LINE) prefetch_far(NULL, ahead->address + i);
    ahead->address += ahead->step;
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

INLINE void unpack_columns(ck_format format, const char *const shared_rows[LANES], int64_t col, int64_t n_cols,
                           sub_block *restrict dst, int64_t dst_step, prefetcher *restrict ahead) {
    const ck_traits traits = CK_TRAITS[format];
    const char *rows[LANES]; /* A copy can stay in registers. */
    UNROLLED for (int r = 0; r < LANES; r++) rows[r] = shared_rows[r];
    const int64_t start = bytes_of(format, col), end = start + bytes_of(format, n_cols);
    _Pragma("GCC unroll 1") for (int64_t at = start; at < end; at += traits.block_bytes)
        UNROLLED for (int step = 0; step < traits.block_values / traits.sub_block_values; step++, dst += dst_step) {
            prefetch_step(ahead);
            const sub_block s = unpack(format, rows, at, step);
            UNROLLED for (int i = 0; i < traits.sub_block_values / 4; i++) dst->codes[i] = s.codes[i];
            dst->scale = s.scale;
            if (!traits.zero_point) dst->bias = s.bias;
        }
}

#define DEFINE_UNPACK_COLUMNS(format, name)                                                         \
    NOINLINE void name##_unpack_columns(const char *const rows[LANES], int64_t col, int64_t n_cols, \
                                        sub_block *restrict dst, int64_t dst_step,                  \
                                        prefetcher *restrict ahead) {                               \
        unpack_columns(format, rows, col, n_cols, dst, dst_step, ahead);                            \
    }
CK_BLOCK_FORMATS(DEFINE_UNPACK_COLUMNS)

/* Writes the sub-blocks of some columns, in the order of their steps, to every `dst_step`-th place. */
static void unpack_rows(ck_format format, const char *const rows[LANES], int64_t col, int64_t n_cols, sub_block *dst,
                        int64_t dst_step, prefetcher *ahead) {
#define UNPACK_COLUMNS_IF(stored, name) if (format == stored) name##_unpack_columns(rows, col, n_cols, dst, dst_step, ahead);
    CK_BLOCK_FORMATS(UNPACK_COLUMNS_IF)
}

/* Rows of a table by id. */
#pragma once

#include "../vec/vec.h"
#include "copy.h"

INLINE int gather(const ck_rows table, int64_t bytes, const int64_t *ids, int64_t count,
                  int64_t n_known, const int64_t *padding, char *dst, int64_t dst_stride, int stream,
                  int prefetching) {
    const int64_t ahead = prefetching ? rows_ahead(bytes) : 0, padding_id = padding ? *padding : -1;
    int64_t i = 0;
    /* A short row in the cache costs less than the general loop around it. */
    if (bytes <= 16 && !prefetching && !padding)
        _Pragma("GCC unroll 4") for (; i < count; i++, dst += dst_stride) {
            const uint64_t id = read_once(ids + i);
            if (id >= (uint64_t)table.n_rows) return 1;
            copy_bytes(dst, table.data + id * table.stride, bytes);
        }
    for (; i < count; i++, dst += dst_stride) {
        const int64_t id = read_once(ids + i);
        const char *next = NULL;
        if (prefetching) {
            const uint64_t far = ids[least(i + FAR_FACTOR * ahead, n_known - 1)];
            const uint64_t near = ids[least(i + ahead, n_known - 1)];
            prefetch_far(table.data, far * table.stride);
            next = (const char *)((uintptr_t)table.data + near * table.stride);
        }
        if (__builtin_expect(id == padding_id && padding, 0)) {
            zero(dst, bytes, stream);
        } else if ((uint64_t)id >= (uint64_t)table.n_rows) {
            return 1;
        } else if (stream || bytes >= ALIGNED_ROW_BYTES) {
            copy_lines(dst, table.data + id * table.stride, bytes, stream, prefetching, next);
        } else {
            if (prefetching && bytes > 16) {
                for (int64_t at = 0; at < bytes; at += CACHE_LINE) prefetch(next, at);
                prefetch(next, bytes - 1);
            }
            copy_bytes(dst, table.data + id * table.stride, bytes);
        }
    }
    return 0;
}

static int gather_rows(ck_rows table, int64_t row_bytes, const int64_t *ids, int64_t count,
                       int64_t n_known, const int64_t *padding, ck_strided dst, int stream) {
#define GATHER_AS(bytes, stream, prefetching) \
    gather(table, bytes, ids, count, n_known, padding, dst.data, dst.row_stride, stream, prefetching)
    if (stream) return GATHER_AS(row_bytes, 1, 1);
#define GATHER(bytes) return table.in_cache ? GATHER_AS(bytes, 0, 0) : GATHER_AS(bytes, 0, 1)
    /* Given a range, the compiler takes the choice of copy_short()'s moves out of the loop. */
    if (row_bytes > 8 && row_bytes < 16) GATHER(row_bytes);
    if (row_bytes > 16 && row_bytes < 32) GATHER(row_bytes);
    if (row_bytes > 32 && row_bytes < 64) GATHER(row_bytes);
    BY_SIZE(row_bytes, GATHER)
}

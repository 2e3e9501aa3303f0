/* A table's rows from and to the working type, in any format and with any strides. */
#pragma once

#include "../vec/vec.h"
#include "conversions.h"
#include "embedding_bag.h"
#include "packing.h"

#if CK_BITS == 32
/* Blocks whose bytes are not adjacent pass through a buffer, and so does the trailer. */
INLINE void decode_quantized(ck_format format, void decode(const char *, const char *, int64_t, float *),
                             const ck_table *table, const char *row, int64_t col, int64_t count,
                             float *dst) {
    const int64_t step = table->col_stride, size = CK_TRAITS[format].trailer_bytes;
    const char *trailer = row + bytes_of(format, table->n_cols) * step;
    char blocks[STAGING_BYTES], own_trailer[CACHE_LINE];
    int64_t most = count;
    if (step != 1) {
        for (int64_t i = 0; i < size; i++) own_trailer[i] = trailer[i * step];
        trailer = own_trailer;
        most = STAGING_BYTES / CK_TRAITS[format].block_bytes * CK_TRAITS[format].block_values;
    }
    for (int64_t done = 0, n; done < count; done += n) {
        const char *src = row + bytes_of(format, col + done) * step;
        n = least(count - done, most);
        if (step != 1)
            for (int64_t i = 0; i < bytes_of(format, n); i++) blocks[i] = src[i * step];
        decode(step == 1 ? src : blocks, trailer, n, dst + done);
    }
}
#endif

INLINE_UNLESS_GENERIC int decode_each(ck_format format, const ck_table table, const int64_t *ids,
                       const int64_t *padding, int64_t col, const ck_tile dst) {
    const int64_t size = table.dtype.itemsize;
    const int64_t row_bytes = is_quantized(format)
        ? bytes_of(format, table.n_cols) + CK_TRAITS[format].trailer_bytes : table.n_cols * size;
    const int prefetching = !table.row_chunks && table.col_stride == size && table.n_rows * row_bytes > CK_IN_CACHE_TABLE_BYTES;
    const int64_t ahead = rows_ahead(row_bytes);
    for (int64_t r = 0; r < dst.n_rows; r++) {
        real *values = (real *)(dst.data + r * dst.stride);
        const int64_t id = ids ? read_once(ids + r) : r;
        if (prefetching && !ids) {
            prefetch_span(table.data, (r + ahead) * table.row_stride, least(row_bytes, AHEAD_BYTES));
        } else if (prefetching) {
            const uint64_t next = (uint64_t)ids[least(r + ahead, dst.n_rows - 1)] * table.row_stride;
            prefetch_far(table.data, (uint64_t)ids[least(r + FAR_FACTOR * ahead, dst.n_rows - 1)] * table.row_stride);
            prefetch_span(table.data, next, least(row_bytes, PREFETCHED_BYTES));
            prefetch(table.data, next + row_bytes - 1);
        }
        if (padding && id == *padding) {
            memset(values, 0, dst.n_cols * REAL_BYTES);
            continue;
        }
        if ((uint64_t)id >= (uint64_t)table.n_rows) return 1;
        const char *row = ck_row_address(&table, id);
#if CK_BITS == 32
#define DECODE_IF(stored, name) \
    if (format == stored) decode_quantized(stored, name##_decode, &table, row, col, dst.n_cols, values);
        CK_QUANTIZED_FORMATS(DECODE_IF)
#endif
        if (is_quantized(format)) continue;
        row += col * table.col_stride;
        if (table.col_stride == size && !table.dtype.swapped && table.dtype.format != REAL_FORMAT)
            widen(row, table.dtype.format, dst.n_cols, values);
        else
            pack((ck_strided){(char *)row, 0, table.col_stride}, &table.dtype,
                 (ck_tile){(char *)values, 1, dst.n_cols, dst.n_cols * REAL_BYTES, REAL_FORMAT});
    }
    return 0;
}

static int decode_rows(const ck_table *table, const int64_t *ids, const int64_t *padding, int64_t col,
                       ck_tile dst) {
#if CK_BITS == 32
#define DECODE_EACH_IF(stored, name) \
    if (table->dtype.format == stored) return decode_each(stored, *table, ids, padding, col, dst);
    CK_QUANTIZED_FORMATS(DECODE_EACH_IF)
#endif
    return decode_each(CK_OPAQUE, *table, ids, padding, col, dst);
}

static int encode_row(const real *row, int64_t width, ck_format format, char *dst) {
#if CK_BITS == 32
#define ENCODE_IF(stored, name) if (format == stored) return name##_encode(row, width, (uint8_t *)dst);
    CK_QUANTIZED_FORMATS(ENCODE_IF)
#endif
    return 1;
}

static void add_to_rows(ck_tile x, double scale, const int64_t *rows, ck_rows table) {
    const int64_t row_bytes = bytes_of(table.format, x.n_cols), ahead = rows_ahead(row_bytes);
    for (int64_t r = table.in_cache ? 0 : -ahead; r < x.n_rows; r++) {
        if (!table.in_cache && r + ahead < x.n_rows)
            prefetch_span(table.data, rows[r + ahead] * table.stride, least(row_bytes + CACHE_LINE - 1, AHEAD_BYTES));
        if (r < 0) continue;
        const real *src = (const real *)(x.data + r * x.stride);
        char *row = (char *)table.data + rows[r] * table.stride;
        if (CK_BITS == 64 && table.format == CK_F32) {
            for (float *dst = (float *)row; dst < (float *)row + x.n_cols; dst++, src++)
                *dst = HAS_FMA ? fma(*src, scale, *dst) : *src * scale + *dst;
            continue;
        }
        real *dst = (real *)row;
        EACH_VECTOR(i, n, x.n_cols, {
            store_n(dst + i, n, mul_add(load_n(src + i, n, 0), splat(scale), load_n(dst + i, n, 0)));
        });
    }
}

/* Copies of bytes and of strided matrices. */
#pragma once

#include "../vec/vec.h"

enum {
    ALIGNED_ROW_BYTES = 1024, /* Shorter rows are not worth aligning: lookups in 4M x 32. */
    WRITE_AHEAD_BYTES = 8192  /* How far ahead to prefetch a result: a mask expanded to 24 MB. */
};

/* Calls `body(size)` with a constant where the size is one that a register holds, or that of
 * three floats. */
#define BY_SIZE(size, body)   \
    switch (size) {           \
    case 1: body(1); break;   \
    case 2: body(2); break;   \
    case 4: body(4); break;   \
    case 8: body(8); break;   \
    case 12: body(12); break; \
    case 16: body(16); break; \
    case 32: body(32); break; \
    default: body(size);      \
    }

INLINE void copy_bytes(char *dst, const char *src, int64_t bytes) {
    if (__builtin_constant_p(bytes)) {
        memcpy(dst, src, bytes);
    } else if (bytes < VEC_BYTES) {
        copy_short(dst, src, bytes);
    } else {
        int64_t at = 0;
        for (; at + 2 * VEC_BYTES < bytes; at += 2 * VEC_BYTES) {
            const vec first = load(src + at), second = load(src + at + VEC_BYTES);
            store(dst + at, first), store(dst + at + VEC_BYTES, second);
        }
        if (at + VEC_BYTES < bytes) store(dst + at, load(src + at));
        store(dst + bytes - VEC_BYTES, load(src + bytes - VEC_BYTES));
    }
}

INLINE void move_line(char *dst, const char *src, int stream) {
    UNROLLED for (int at = 0; at < CACHE_LINE; at += VEC_BYTES)
        if (stream) store_streaming(dst + at, load(src + at));
        else store(dst + at, load(src + at));
}

/* Writes whole cache lines of `dst`, and with `prefetching` fetches as much of `ahead`. */
INLINE void copy_lines(char *dst, const char *src, int64_t bytes, int stream, int prefetching,
                       const char *ahead) {
    const int64_t head = least(bytes, -(uintptr_t)dst % CACHE_LINE);
    const int64_t end = bytes - (bytes - head) % CACHE_LINE;
    if (stream && end < bytes) prefetch(dst + end, 0);
    if (head) copy_bytes(dst, src, head);
    for (int64_t at = head; at < end; at += CACHE_LINE) {
        if (prefetching) prefetch(ahead, at - head);
        move_line(dst + at, src + at, stream);
    }
    if (prefetching) prefetch(ahead, end - head), prefetch(ahead, bytes - 1);
    if (end < bytes) copy_bytes(dst + end, src + end, bytes - end);
}

static void zero(char *dst, int64_t bytes, int stream) {
    const int64_t head = stream ? least(bytes, -(uintptr_t)dst % CACHE_LINE) : bytes;
    const int64_t end = bytes - (bytes - head) % CACHE_LINE;
    if (head) memset(dst, 0, head);
    for (int64_t at = head; at < end; at += VEC_BYTES) store_streaming(dst + at, splat(0));
    if (end < bytes) memset(dst + end, 0, bytes - end);
}

/* For items of 1, 2, 4 or 8 bytes. */
INLINE vec repeat_item(const char *item, int64_t size) {
    typedef uint64_t words __attribute__((vector_size(VEC_BYTES)));
    if (size == 4) {
        uint32_t word;
        memcpy(&word, item, 4);
        return (vec)(word + (uvec){0});
    }
    uint64_t word = 0;
    memcpy(&word, item, size);
    if (size < 8) word *= size == 1 ? 0x0101010101010101 : 0x0001000100010001;
    return (vec)(word + (words){0});
}

/* Repeats the first `period` bytes of `v`, all that fit, along `bytes` bytes. */
INLINE void repeat_vector(char *dst, vec v, int64_t period, int64_t bytes) {
    int64_t at = 0;
    for (; at + 3 * period + VEC_BYTES <= bytes; at += 4 * period)
        UNROLLED for (int k = 0; k < 4; k++) store(dst + at + k * period, v);
    for (; at + VEC_BYTES <= bytes; at += period) store(dst + at, v);
    if (at < bytes) copy_short(dst + at, &v, bytes - at);
}

/* Fills each of the adjacent rows at `dst` with one item. */
INLINE void fill_rows(char *dst, const ck_strided src, int64_t rows, int64_t bytes, int64_t size,
                      int stream) {
    int64_t r = 0;
    /* A row's last store spills into the next rows, which are written later. */
    const int64_t spilling = stream ? 0 : rows - (VEC_BYTES + bytes - 1) / bytes;
#define SPILL(width)                                                                \
    for (; r < spilling; r++) {                                                     \
        const vec v = repeat_item(src.data + r * src.row_stride, size);               \
        for (int64_t at = 0; at < bytes; at += width) memcpy(dst + r * bytes + at, &v, width); \
    }
    if (bytes <= 16) SPILL(16)
    else if (bytes <= 32 && VEC_BYTES > 32) SPILL(VEC_BYTES / 2)
    else if (bytes < 16 * CACHE_LINE) SPILL(VEC_BYTES)
    for (; r < rows; r++) {
        const vec v = repeat_item(src.data + r * src.row_stride, size);
        char *row = dst + r * bytes;
        int64_t at = (uintptr_t)row % size ? bytes : least(bytes, -(uintptr_t)row % CACHE_LINE);
        repeat_vector(row, v, VEC_BYTES, at);
        if (stream)
            for (const int64_t end = bytes - (bytes - at) % CACHE_LINE; at < end; at += VEC_BYTES)
                store_streaming(row + at, v);
        repeat_vector(row + at, v, VEC_BYTES, bytes - at);
    }
}

/* Fills adjacent rows with one short row. */
INLINE void repeat_row(char *dst, const char *row, int64_t rows, int64_t bytes) {
    char pattern[2 * VEC_BYTES];
    for (int64_t at = 0; at < VEC_BYTES; at += bytes) copy_short(pattern + at, row, bytes);
    repeat_vector(dst, load(pattern), VEC_BYTES - VEC_BYTES % bytes, rows * bytes);
}

/* Note [Few columns]: with a constant count of adjacent columns, compilers turn these loops into
 * vector loads, shuffles and stores. */
typedef enum { SPLIT_COLUMNS, JOIN_COLUMNS, REPEAT_COLUMN } reshaping;

#define RESHAPE(name, type)                                                                    \
    INLINE void name(reshaping how, char *restrict dst, const char *restrict src, int64_t stride, \
                     int64_t rows, int cols) {                                                 \
        typedef type item __attribute__((aligned(1)));                                         \
        _Pragma("GCC ivdep") for (int64_t r = 0; r < rows; r++)                                \
            UNROLLED for (int c = 0; c < cols; c++) {                                          \
                if (how == SPLIT_COLUMNS)                                                      \
                    ((item *)(dst + c * stride))[r] = ((const item *)src)[r * cols + c];        \
                else                                                                           \
                    ((item *)dst)[r * cols + c] =                                              \
                        ((const item *)(src + (how == JOIN_COLUMNS ? c * stride : 0)))[r];      \
            }                                                                                  \
    }
RESHAPE(reshape32, uint32_t)
RESHAPE(reshape64, uint64_t)

/* Returns whether the shape is one of those. */
INLINE int reshape(reshaping how, char *dst, const char *src, int64_t stride, int64_t rows,
                   int64_t cols, int64_t size) {
#define RESHAPE_CASE(count)                                              \
    case count:                                                          \
        if (size == 4) reshape32(how, dst, src, stride, rows, count);     \
        else reshape64(how, dst, src, stride, rows, count);               \
        return 1
    if (size == 4 || size == 8) switch (cols) {
        RESHAPE_CASE(2);
        RESHAPE_CASE(3);
        RESHAPE_CASE(4);
        RESHAPE_CASE(8);
    }
    return 0;
}

INLINE void copy_items(const ck_strided dst, const ck_strided src, int64_t rows, int64_t cols, int64_t size) {
    /* A few columns at a time, so that a transposing copy uses each cache line while it has it. */
    enum { BAND = 8 };
    int64_t col = 0;
    for (; col + BAND <= cols; col += BAND)
        for (int64_t r = 0; r < rows; r++) {
            char *to = dst.data + r * dst.row_stride + col * dst.col_stride;
            const char *from = src.data + r * src.row_stride + col * src.col_stride;
            UNROLLED for (int k = 0; k < BAND; k++)
                copy_bytes(to + k * dst.col_stride, from + k * src.col_stride, size);
        }
    for (; col < cols; col++)
        for (int64_t r = 0; r < rows; r++)
            copy_bytes(dst.data + r * dst.row_stride + col * dst.col_stride,
                       src.data + r * src.row_stride + col * src.col_stride, size);
}

INLINE void copy_short_rows(const ck_strided dst, const ck_strided src, int64_t rows, int64_t bytes) {
    for (int64_t r = 0; r < rows; r++) {
        char *to = dst.data + r * dst.row_stride;
        if (bytes >= CACHE_LINE && !src.row_stride)
            for (int64_t at = 0; at < bytes; at += CACHE_LINE) prefetch_far(to, at + WRITE_AHEAD_BYTES);
        copy_bytes(to, src.data + r * src.row_stride, bytes);
    }
}

/* Transposes four by four items of 4 bytes. */
INLINE void transpose_square(char *dst, int64_t dst_stride, const char *src, int64_t src_stride) {
    typedef float quad __attribute__((vector_size(16))); /* Only moved, so any bits will do. */
    quad v[4];
    UNROLLED for (int k = 0; k < 4; k++) memcpy(&v[k], src + k * src_stride, sizeof *v);
#define LOW(a, b) (quad){a[0], b[0], a[1], b[1]}
#define HIGH(a, b) (quad){a[2], b[2], a[3], b[3]}
    const quad t[] = {LOW(v[0], v[2]), LOW(v[1], v[3]), HIGH(v[0], v[2]), HIGH(v[1], v[3])};
    const quad out[] = {LOW(t[0], t[1]), HIGH(t[0], t[1]), LOW(t[2], t[3]), HIGH(t[2], t[3])};
    UNROLLED for (int k = 0; k < 4; k++) memcpy(dst + k * dst_stride, &out[k], sizeof *out);
}

/* For at least four by four. The last squares overlap those before. */
static void transpose_words(char *dst, int64_t dst_stride, const char *src, int64_t src_stride,
                            int64_t rows, int64_t cols) {
#define SQUARE(r, c) \
    transpose_square(dst + (c) * dst_stride + 4 * (r), dst_stride, src + (r) * src_stride + 4 * (c), src_stride)
    if (rows > cols) /* The longer side is the inner loop. */
        for (int64_t c = 0; c < cols; c += 4) {
            for (int64_t r = 0; r < rows - 4; r += 4) SQUARE(r, least(c, cols - 4));
            SQUARE(rows - 4, least(c, cols - 4));
        }
    else
        for (int64_t r = 0; r < rows; r += 4) {
            for (int64_t c = 0; c < cols - 4; c += 4) SQUARE(least(r, rows - 4), c);
            SQUARE(least(r, rows - 4), cols - 4);
        }
}

INLINE ck_strided transposed(ck_strided a) { return (ck_strided){a.data, a.col_stride, a.row_stride}; }

/* `cols` is the shorter side. */
static int copy_few_columns(const ck_strided dst, const ck_strided src, int64_t rows, int64_t cols,
                            int64_t size) {
    const int to_dense = dst.col_stride == size && dst.row_stride == cols * size;
    if (to_dense && src.row_stride == size)
        return src.col_stride ? reshape(JOIN_COLUMNS, dst.data, src.data, src.col_stride, rows, cols, size)
                            : reshape(REPEAT_COLUMN, dst.data, src.data, 0, rows, cols, size);
    return src.col_stride == size && src.row_stride == cols * size && dst.row_stride == size &&
           reshape(SPLIT_COLUMNS, dst.data, src.data, dst.col_stride, rows, cols, size);
}

/* A repeated row waits only for the result's cache lines, so those are prefetched. */
static void copy_rows(const ck_strided dst, const ck_strided src, int64_t rows, int64_t bytes, int stream) {
    if (dst.row_stride == bytes && src.row_stride == bytes) bytes *= rows, rows = 1;
    const int is_aligned = bytes >= 4 * CACHE_LINE && ((uintptr_t)dst.data | dst.row_stride | bytes) % CACHE_LINE == 0;
#define COPY_SHORT_ROWS(bytes) copy_short_rows(dst, src, rows, bytes)
    if (bytes < VEC_BYTES && rows > 16 && src.row_stride == 0 && dst.row_stride == bytes)
        repeat_row(dst.data, src.data, rows, bytes);
    else if (bytes < (stream || is_aligned ? CACHE_LINE : ALIGNED_ROW_BYTES)) BY_SIZE(bytes, COPY_SHORT_ROWS)
    else
        for (int64_t r = 0; r < rows; r++) {
            char *to = dst.data + r * dst.row_stride;
            copy_lines(to, src.data + r * src.row_stride, bytes, stream, !stream && !src.row_stride,
                       (const char *)((uintptr_t)to + WRITE_AHEAD_BYTES));
        }
}

static void copy(ck_strided dst, ck_strided src, int64_t rows, int64_t cols, int64_t size,
                 int stream) {
    const int64_t bytes = cols * size;
    if (cols == 1 || (dst.col_stride == size && src.col_stride == size)) {
        copy_rows(dst, src, rows, bytes, stream);
    } else if (rows > cols ? copy_few_columns(dst, src, rows, cols, size)
                           : copy_few_columns(transposed(dst), transposed(src), cols, rows, size)) {
        return;
    } else if (src.col_stride == 0 && dst.col_stride == size && (rows == 1 || dst.row_stride == bytes) &&
               8 % size == 0) {
#define FILL_ROWS(size) fill_rows(dst.data, src, rows, bytes, size, stream)
        if (size == 1) FILL_ROWS(1);
        else if (size == 2) FILL_ROWS(2);
        else if (size == 4) FILL_ROWS(4);
        else FILL_ROWS(8);
    } else if (size == 4 && least(rows, cols) >= 4 && src.col_stride == 4 && dst.row_stride == 4) {
        transpose_words(dst.data, dst.col_stride, src.data, src.row_stride, rows, cols);
    } else if (size == 4 && least(rows, cols) >= 4 && src.row_stride == 4 && dst.col_stride == 4) {
        transpose_words(dst.data, dst.row_stride, src.data, src.col_stride, cols, rows);
    } else {
        const int tall = rows > cols;
        const ck_strided wide_dst = tall ? transposed(dst) : dst, wide_src = tall ? transposed(src) : src;
#define COPY_ITEMS(size) copy_items(wide_dst, wide_src, least(rows, cols), tall ? rows : cols, size)
        BY_SIZE(size, COPY_ITEMS)
    }
}

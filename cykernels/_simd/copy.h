/* Copies of bytes and of strided grids. */
#include "vec/vec.h"

/* Calls `body(size)` with a constant where the size is one that a register holds. */
#define BY_SIZE(size, body)   \
    switch (size) {           \
    case 1: body(1); break;   \
    case 2: body(2); break;   \
    case 4: body(4); break;   \
    case 8: body(8); break;   \
    case 16: body(16); break; \
    default: body(size);      \
    }

INLINE void copy_bytes(char *dst, const char *src, int64_t bytes) {
    if (__builtin_constant_p(bytes)) {
        memcpy(dst, src, bytes);
    } else if (bytes < VEC_BYTES) {
        copy_short(dst, src, bytes);
    } else {
        for (int64_t at = 0; at + VEC_BYTES < bytes; at += VEC_BYTES) store(dst + at, load(src + at));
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

/* Fills each of the adjacent rows at `dst` with one item. */
INLINE void fill_rows(char *dst, const ck_grid src, int64_t rows, int64_t bytes, int64_t size,
                      int stream) {
    int64_t r = 0;
    /* A short row's store spills into the next rows, which are written later. */
#define SPILL(width)                                                     \
    for (; (rows - r) * bytes >= width; r++) {                           \
        vec v = repeat_item(src.data + r * src.row_step, size);          \
        memcpy(dst + r * bytes, &v, width);                              \
    }
    if (bytes <= 16) SPILL(16)
    else if (bytes <= 32 && VEC_BYTES >= 32) SPILL(least(32, VEC_BYTES))
    for (; r < rows; r++) {
        const vec v = repeat_item(src.data + r * src.row_step, size);
        char *row = dst + r * bytes;
        int64_t at = 0;
        if (stream && (uintptr_t)row % CACHE_LINE == 0)
            for (; at < bytes - bytes % CACHE_LINE; at += VEC_BYTES) store_streaming(row + at, v);
        for (; at + VEC_BYTES <= bytes; at += VEC_BYTES) store(row + at, v);
        if (at < bytes) copy_short(row + at, &v, bytes - at);
    }
}

INLINE void copy_items(const ck_grid dst, const ck_grid src, int64_t rows, int64_t cols, int64_t size) {
    /* A few columns at a time, so that a transposing copy uses each cache line while it has it. */
    enum { BAND = 8 };
    int64_t col = 0;
    for (; col + BAND <= cols; col += BAND)
        for (int64_t r = 0; r < rows; r++) {
            char *to = dst.data + r * dst.row_step + col * dst.col_step;
            const char *from = src.data + r * src.row_step + col * src.col_step;
            UNROLLED for (int k = 0; k < BAND; k++)
                copy_bytes(to + k * dst.col_step, from + k * src.col_step, size);
        }
    for (; col < cols; col++)
        for (int64_t r = 0; r < rows; r++)
            copy_bytes(dst.data + r * dst.row_step + col * dst.col_step,
                       src.data + r * src.row_step + col * src.col_step, size);
}

INLINE void copy_short_rows(const ck_grid dst, const ck_grid src, int64_t rows, int64_t bytes) {
    for (int64_t r = 0; r < rows; r++)
        copy_bytes(dst.data + r * dst.row_step, src.data + r * src.row_step, bytes);
}

INLINE ck_grid transposed(ck_grid grid) { return (ck_grid){grid.data, grid.col_step, grid.row_step}; }

static void copy(const ck_grid *to, const ck_grid *from, int64_t rows, int64_t cols, int64_t size,
                 int stream) {
    ck_grid dst = *to, src = *from;
    int64_t bytes = cols * size;
    if (cols == 1 || (dst.col_step == size && src.col_step == size)) {
        if (dst.row_step == bytes && src.row_step == bytes) bytes *= rows, rows = 1;
#define COPY_SHORT_ROWS(bytes) copy_short_rows(dst, src, rows, bytes)
        if (bytes < (stream ? 1 : 4) * CACHE_LINE) BY_SIZE(bytes, COPY_SHORT_ROWS)
        else
            for (int64_t r = 0; r < rows; r++)
                copy_lines(dst.data + r * dst.row_step, src.data + r * src.row_step, bytes, stream, 0, NULL);
    } else if (src.col_step == 0 && dst.col_step == size && (rows == 1 || dst.row_step == bytes) &&
               8 % size == 0) {
#define FILL_ROWS(size) fill_rows(dst.data, src, rows, bytes, size, stream)
        if (size == 1) FILL_ROWS(1);
        else if (size == 2) FILL_ROWS(2);
        else if (size == 4) FILL_ROWS(4);
        else FILL_ROWS(8);
    } else {
        if (rows > cols) {
            const int64_t longer = rows;
            rows = cols, cols = longer, dst = transposed(dst), src = transposed(src);
        }
#define COPY_ITEMS(size) copy_items(dst, src, rows, cols, size)
        BY_SIZE(size, COPY_ITEMS)
    }
}

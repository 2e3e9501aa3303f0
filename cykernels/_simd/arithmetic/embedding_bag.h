/* Sums and maxima of a table's rows by bag. Later rows are prefetched, also across bags. */
#pragma once

#include "../formats/formats.h"
#include "../vec/groups.h"
#include "../vec/vec.h"

/* A row of up to NARROW_VECTORS is summed in registers. Wider ones are added to the result
 * ROWS_AT_ONCE at a time, each read from start to end. */
#define NARROW_VECTORS 16
#define WIDE (NARROW_VECTORS + 1)
#define ROWS_AT_ONCE 4
#define SIZE_STEP 4 /* So many numbers of vectors share a function, to keep the build short. */
#define PREFETCHED_BYTES 1024 /* Of a wide row. The hardware follows the rest by itself. */

typedef struct {
    ck_rows table;
    const int64_t *ids;
    const real *weights;
    int64_t weight_step; /* 0 if one weight serves for all. */
    int64_t width, n_ids;
    int64_t ahead, n_prefetching; /* How many ids ahead to prefetch, and at which id to stop. */
} pooling;

typedef struct {
    const char *data;
    vec weight, scale, bias;
} table_row;

INLINE void prefetch_span(const char *p, uint64_t offset, int64_t bytes) {
    UNROLLED for (int64_t at = 0; at < bytes; at += CACHE_LINE) prefetch(p, offset + at);
}

/* Returns whether the i-th id is out of range. */
INLINE int find_row(ck_format format, const pooling *job, int64_t i, table_row *row) {
    const int64_t id = read_once(job->ids + i);
    if (__builtin_expect((uint64_t)id >= (uint64_t)job->table.n_rows, 0)) return 1;
    row->data = job->table.data + id * job->table.stride;
    row->weight = splat(job->weights[i * job->weight_step]);
    read_scale_and_bias(format, row->data + bytes_of(format, job->width), &row->scale, &row->bias);
    return 0;
}

/* The offset in the table of the row to prefetch at the i-th id. */
INLINE uint64_t upcoming_row(const pooling *job, int64_t i) {
    if (!ck_active_tuning.prefetch_to_l2) {
        const uint64_t far = job->ids[least(i + FAR_FACTOR * job->ahead, job->n_ids - 1)];
        prefetch_far(job->table.data, far * job->table.stride);
    }
    return (uint64_t)job->ids[i + job->ahead] * job->table.stride;
}

INLINE vec pool_vector(ck_format format, int is_max, vec pooled, const table_row *row,
                       int64_t offset, int64_t n) {
    vec v = load_as(format, row->data + offset, n);
    if (is_quantized(format)) v = mul_add(v, row->scale, row->bias);
    return is_max ? choose(is_number(v), maximum(v, pooled), v) : mul_add(v, row->weight, pooled);
}

/* For rows of `vectors` vectors of `n` lanes or, if that is over SIZE_STEP, of up to SIZE_STEP - 1
 * fewer. The last vector overlaps the one before it, and so needs no mask. */
INLINE int pool_narrow_rows(ck_format format, int is_max, int vectors, int64_t n, const pooling job,
                            ck_bags bags, const real *divisors, ck_tile out) {
    const int64_t last_col = job.width - n, last_offset = bytes_of(format, last_col);
    const int64_t last_byte = bytes_of(format, job.width) - 1 + CK_TRAITS[format].trailer_bytes;
    /* A trailer may leave room for a whole load. */
    const int64_t n_loaded = bytes_of(format, LANES) <= CK_TRAITS[format].trailer_bytes ? LANES : n;
    const int always = vectors > SIZE_STEP ? vectors - SIZE_STEP : vectors;
#define EACH_USED(k) UNROLLED for (int k = 0; k < vectors; k++) if (k < always || k == vectors - 1 || k * LANES < last_col)
    for (int64_t bag = 0, i = 0; bag < bags.n_bags; bag++) {
        const int64_t end = bags.starts[bag + 1];
        vec pooled[NARROW_VECTORS];
        UNROLLED for (int k = 0; k < vectors; k++) pooled[k] = splat(is_max && i < end ? -INFINITY : 0);
        for (; i < end; i++) {
            if (i < job.n_prefetching) {
                const uint64_t next = upcoming_row(&job, i);
                UNROLLED for (int64_t at = 0; at < bytes_of(format, vectors * LANES); at += CACHE_LINE)
                    if (at <= bytes_of(format, always * LANES) || at < last_byte) prefetch(job.table.data, next + at);
                prefetch(job.table.data, next + last_byte);
            }
            table_row row;
            if (find_row(format, &job, i, &row)) return 1;
            EACH_USED(k) {
                const int64_t offset = k == vectors - 1 ? last_offset : bytes_of(format, k * LANES);
                pooled[k] = pool_vector(format, is_max, pooled[k], &row, offset, n_loaded);
            }
        }
        real *dst = (real *)(out.data + bag * out.stride);
        if (divisors) EACH_USED(k) pooled[k] /= divisors[bag];
        EACH_USED(k) store_n(dst + (k == vectors - 1 ? last_col : k * LANES), n, pooled[k]);
    }
    return 0;
}

/* Pools `count` rows, from the i-th id on, into `dst`, which already holds earlier rows if it
 * `resumes`. The row's last vector overlaps the one before it, so it is kept in `last`. */
INLINE int pool_wide_rows(ck_format format, int is_max, int count, const pooling *job, int64_t i,
                          int resumes, real *dst, vec *last) {
    const int64_t last_col = job->width - LANES, line_cols = CACHE_LINE * 2 / bytes_of(format, 2);
    const int prefetching = i + count <= job->n_prefetching;
    table_row rows[ROWS_AT_ONCE];
    uint64_t next[ROWS_AT_ONCE];
    UNROLLED for (int r = 0; r < count; r++) {
        if (find_row(format, job, i + r, &rows[r])) return 1;
        next[r] = prefetching ? upcoming_row(job, i + r) : 0;
        if (prefetching) prefetch(job->table.data, next[r] + bytes_of(format, job->width));
        *last = pool_vector(format, is_max, *last, &rows[r], bytes_of(format, last_col), LANES);
    }
    const char *table = job->table.data;
#define POOL_COLUMNS(vectors)                                                                      \
    {                                                                                              \
        vec pooled[vectors];                                                                       \
        UNROLLED for (int k = 0; k < vectors; k++)                                                 \
            pooled[k] = resumes ? load(dst + col + k * LANES) : splat(is_max ? -INFINITY : 0);     \
        UNROLLED for (int r = 0; r < count; r++) UNROLLED for (int k = 0; k < vectors; k++)        \
            pooled[k] = pool_vector(format, is_max, pooled[k], &rows[r],                           \
                                    (uint64_t)col * bytes_of(format, 2) / 2 + bytes_of(format, k * LANES), LANES); \
        UNROLLED for (int k = 0; k < vectors; k++) store(dst + col + k * LANES, pooled[k]);        \
    }
    int64_t col = 0;
    for (; col + (GROUP - 1) * LANES < last_col; col += GROUP * LANES) {
        if (prefetching && col % line_cols == 0 && bytes_of(format, col) < PREFETCHED_BYTES)
            UNROLLED for (int r = 0; r < count; r++)
                prefetch_span(table, next[r] + bytes_of(format, col), bytes_of(format, GROUP * LANES));
        POOL_COLUMNS(GROUP)
    }
    for (; col < last_col; col += LANES) POOL_COLUMNS(1)
    if (prefetching) UNROLLED for (int r = 0; r < count; r++) prefetch(table, next[r] + bytes_of(format, col));
    return 0;
}

INLINE int pool_wide_bags(ck_format format, int is_max, const pooling job, ck_bags bags,
                          const real *divisors, ck_tile out) {
    for (int64_t bag = 0; bag < bags.n_bags; bag++) {
        const int64_t first = bags.starts[bag], end = bags.starts[bag + 1];
        real *dst = (real *)(out.data + bag * out.stride);
        vec last = splat(is_max && first < end ? -INFINITY : 0);
        if (first == end) memset(dst, 0, job.width * REAL_BYTES);
#define POOL_ROWS(count) if (pool_wide_rows(format, is_max, count, &job, i, i > first, dst, &last)) return 1
        for (int64_t i = first, count; i < end; i += count) {
            count = end - i >= ROWS_AT_ONCE ? ROWS_AT_ONCE : is_max ? 1 : end - i;
            if (count == ROWS_AT_ONCE) { POOL_ROWS(ROWS_AT_ONCE); }
            else if (is_max || count == 1) { POOL_ROWS(1); }
            else if (count == 2) { POOL_ROWS(2); }
            else { POOL_ROWS(3); }
        }
        if (divisors) {
            for (int64_t col = 0; col < job.width - LANES; col += LANES)
                store(dst + col, load(dst + col) / divisors[bag]);
            last /= divisors[bag];
        }
        store(dst + job.width - LANES, last);
    }
    return 0;
}

/* Each format and number of vectors has a function of its own. Inlined into one, their loops spill
 * registers. Number 0 is for less than a vector. */
typedef int pool_function(const pooling *job, ck_bags bags, const real *divisors, ck_tile out);

#define DEFINE_POOL(format, is_max, vectors)                                                       \
    static int pool_##format##_##is_max##_##vectors(const pooling *job, ck_bags bags,              \
                                                    const real *divisors, ck_tile out) {           \
        if (vectors == WIDE) return pool_wide_bags(format, is_max, *job, bags, divisors, out);     \
        return pool_narrow_rows(format, is_max, vectors ? vectors : 1, vectors ? LANES : job->width, \
                                *job, bags, divisors, out);                                        \
    }
#define LIST_POOL(format, is_max, vectors) [format][is_max][vectors] = pool_##format##_##is_max##_##vectors,
#ifdef CK_TARGET_generic /* Hardly any CPU needs it, so it is not worth a longer build. */
#define NARROW_SUMS(X, f)
#else
#define NARROW_SUMS(X, f) X(f, 0, 2) X(f, 0, 3) X(f, 0, 4) X(f, 0, 8) X(f, 0, 12) X(f, 0, 16)
#endif
#define EACH_POOL(X, f) X(f, 0, 0) X(f, 0, 1) NARROW_SUMS(X, f) X(f, 0, 17) X(f, 1, 0) X(f, 1, 1) X(f, 1, 17)
#define DEFINE_POOLS(format, name) EACH_POOL(DEFINE_POOL, format)
#define LIST_POOLS(format, name) EACH_POOL(LIST_POOL, format)

FOR_TABLE_FORMATS(DEFINE_POOLS)

static pool_function *const POOLS[][2][WIDE + 1] = {FOR_TABLE_FORMATS(LIST_POOLS)};

#define NARROWER_TARGET ck_target_avx2.JOIN(f, CK_BITS)

static int pool(int is_max, ck_rows table, ck_bags bags, const real *weights, const real *divisors,
                ck_tile out) {
#ifdef CK_TARGET_avx512 /* A masked load also waits for the cache line under its idle lanes. */
    extern ck_target ck_target_avx2;
    if (out.n_cols * REAL_BYTES < VEC_BYTES && !table.in_cache)
        return is_max ? NARROWER_TARGET.bag_max(table, bags, out)
                      : NARROWER_TARGET.bag_sum(table, bags, weights, divisors, out);
#endif
    static const real one = 1;
    const int64_t n_ids = bags.starts[bags.n_bags], width = out.n_cols;
    const int64_t ahead = table.in_cache ? 0 : rows_ahead(bytes_of(table.format, width));
    const pooling job = {table, bags.ids, weights ? weights : &one, weights != NULL, width, n_ids,
                         ahead, table.in_cache ? 0 : n_ids - ahead};
    for (int64_t i = 0; i < least(FAR_FACTOR * ahead, job.n_prefetching); i++)
        prefetch_far(table.data, (uint64_t)bags.ids[i] * table.stride);
    int64_t vectors = width < LANES ? 0 : (width + LANES - 1) / LANES;
    if (vectors > SIZE_STEP) vectors = least((vectors + SIZE_STEP - 1) / SIZE_STEP * SIZE_STEP, WIDE);
    pool_function *const *pools = POOLS[table.format][is_max];
    return (pools[vectors] ? pools[vectors] : pools[WIDE])(&job, bags, divisors, out);
}

static int bag_sum(ck_rows table, ck_bags bags, const real *weights, const real *divisors,
                   ck_tile out) {
    return pool(0, table, bags, weights, divisors, out);
}

static int bag_max(ck_rows table, ck_bags bags, ck_tile out) {
    return pool(1, table, bags, NULL, NULL, out);
}

/* Sums and maxima of a table's rows by bag. A panel of the result, up to PANEL vectors wide, stays
 * in registers while the bag's rows pass. Later rows are prefetched, also across bags. */
#define PANEL 8

typedef struct {
    ck_table table;
    const int64_t *ids;
    const real *weights;
    int64_t width, n_ids;
    int64_t ahead, n_prefetching; /* How many ids ahead to prefetch, and at which id to stop. */
} pooling;

INLINE int is_quantized(ck_format format) { return format == CK_Q8 || format == CK_Q4; }

INLINE void prefetch_span(const char *p, uint64_t offset, int64_t bytes) {
    UNROLLED for (int64_t at = 0; at < bytes; at += CACHE_LINE) prefetch(p, offset + at);
}

INLINE void read_scale_and_bias(ck_format format, const char *p, vec *scale, vec *bias) {
    if (format == CK_Q8) {
        float pair[2];
        memcpy(pair, p, sizeof pair);
        *scale = splat(pair[0]), *bias = splat(pair[1]);
    }
#if CK_BITS == 32
    if (format == CK_Q4) {
        uvec halves = {0};
        memcpy(&halves, p, 4);
        vec pair = load_f16(&halves);
        *scale = splat(pair[0]), *bias = splat(pair[1]);
    }
#endif
}

/* Pools `vectors` vectors of `n` lanes, from column `col` on, for each of `n_bags` bags. The last
 * vector starts at `last_col`, so that at the end of a row it overlaps the one before and needs no
 * mask. With `resumes`, `dst` holds what earlier rows of the bag gave. */
INLINE int pool_panel(ck_format format, int is_max, int vectors, int64_t n, const pooling job,
                      const int64_t *starts, int64_t n_bags, const real *divisors, int64_t col,
                      int resumes, char *dst, int64_t dst_stride) {
    const int64_t last_col = least(col + (vectors - 1) * LANES, job.width - n);
    const int64_t offset = bytes_of(format, col), last_offset = bytes_of(format, last_col);
    const int64_t last_byte = bytes_of(format, last_col + n) - 1 + (is_quantized(format) ? 8 : 0);
    /* A quantised row ends in 8 or 4 more bytes, which make room for a whole load of 8 codes. */
    const int64_t n_loaded = is_quantized(format) && LANES <= 8 ? LANES : n;
    const real one = 1, *weights = job.weights ? job.weights : &one;
    const int64_t weight_step = job.weights != NULL;
#define RESULT(k) ((real *)dst + (k == vectors - 1 ? last_col : col + k * LANES))
    for (int64_t bag = 0; bag < n_bags; bag++, dst += dst_stride) {
        const int64_t first = starts[bag], end = starts[bag + 1];
        vec sums[PANEL];
        UNROLLED for (int k = 0; k < vectors; k++)
            sums[k] = resumes ? load(RESULT(k)) : splat(is_max && first < end ? -INFINITY : 0);
        for (int64_t i = first; i < end; i++) {
            if (i < job.n_prefetching) {
                const uint64_t next = (uint64_t)job.ids[i + job.ahead] * job.table.stride;
                if (!col && !ck_active_tuning.prefetch_to_l2) {
                    const uint64_t far = job.ids[least(i + FAR_FACTOR * job.ahead, job.n_ids - 1)];
                    prefetch_far(job.table.data, far * job.table.stride);
                }
                prefetch_span(job.table.data, next + offset, bytes_of(format, vectors * LANES));
                prefetch(job.table.data, next + last_byte);
            }
            const int64_t id = read_once(job.ids + i);
            if (__builtin_expect((uint64_t)id >= (uint64_t)job.table.n_rows, 0)) return 1;
            const char *row = job.table.data + id * job.table.stride;
            vec scale = {0}, bias = {0}, weight = splat(weights[i * weight_step]);
            read_scale_and_bias(format, row + bytes_of(format, job.width), &scale, &bias);
            UNROLLED for (int k = 0; k < vectors; k++) {
                const int64_t at = k == vectors - 1 ? last_offset : offset + bytes_of(format, k * LANES);
                vec v = load_as(format, row + at, n_loaded);
                if (is_quantized(format)) v = mul_add(v, scale, bias);
                if (is_max) sums[k] = choose(is_number(v), maximum(v, sums[k]), v);
                else sums[k] = mul_add(v, weight, sums[k]);
            }
        }
        if (divisors) UNROLLED for (int k = 0; k < vectors; k++) sums[k] /= divisors[bag];
        UNROLLED for (int k = 0; k < vectors; k++) store_n(RESULT(k), n, sums[k]);
    }
    return 0;
}

INLINE int pool_panels(ck_format format, int is_max, const pooling *job, const int64_t *starts,
                       int64_t n_bags, const real *divisors, int resumes, char *dst, int64_t dst_stride) {
#define POOL_PANEL(vectors, n) \
    pool_panel(format, is_max, vectors, n, *job, starts, n_bags, divisors, col, resumes, dst, dst_stride)
#define POOL_VECTORS(vectors) if (POOL_PANEL(vectors, LANES)) return 1
    int64_t col = 0;
    if (job->width < LANES) return POOL_PANEL(1, job->width);
    for (int64_t left = (job->width + LANES - 1) / LANES, vectors; left; left -= vectors) {
        /* An overlap must stay within a panel, or a resumed sum would add to it twice. */
        vectors = left <= PANEL ? left : least(PANEL, left - 2);
        switch (vectors) {
        CASE(1, POOL_VECTORS);
        CASE(2, POOL_VECTORS);
        CASE(3, POOL_VECTORS);
        CASE(4, POOL_VECTORS);
        CASE(5, POOL_VECTORS);
        CASE(6, POOL_VECTORS);
        CASE(7, POOL_VECTORS);
        CASE(PANEL, POOL_VECTORS);
        }
        col += vectors * LANES;
    }
    return 0;
}

INLINE int pool_bags(ck_format format, int is_max, ck_table table, ck_bags bags,
                     const real *weights, const real *divisors, ck_tile out) {
    const int64_t n_ids = bags.starts[bags.n_bags], ahead = rows_ahead(bytes_of(format, out.n_cols));
    const pooling job = {table, bags.ids, weights, out.n_cols, n_ids, ahead,
                         table.in_cache ? 0 : n_ids - ahead};
    /* Rows of several panels are pooled a bag at a time, while they are in cache. On AMD, wide ones
     * come from memory faster 8 at a time: measured on bags in 30522 x 256. */
    const int64_t bags_at_once = job.width <= PANEL * LANES ? bags.n_bags : 1;
    const int in_bands = ck_active_tuning.prefetch_to_l2 && job.width > 2 * PANEL * LANES && !table.in_cache;
    for (int64_t i = 0; i < least(FAR_FACTOR * ahead, job.n_prefetching); i++)
        prefetch_far(table.data, (uint64_t)bags.ids[i] * table.stride);
    for (int64_t bag = 0; bag < bags.n_bags; bag += bags_at_once) {
        const int64_t *starts = bags.starts + bag, end = starts[1];
        int64_t band[2] = {starts[0], starts[0]};
        do {
            band[0] = band[1], band[1] = in_bands ? least(band[0] + 8, end) : end;
            if (pool_panels(format, is_max, &job, in_bands ? band : starts, bags_at_once,
                            divisors && band[1] == end ? divisors + bag : NULL, band[0] > starts[0],
                            out.data + bag * out.stride, out.stride))
                return 1;
        } while (band[1] < end);
    }
    return 0;
}

INLINE int pool(int is_max, ck_table table, ck_bags bags, const real *weights, const real *divisors,
                ck_tile out) {
#define POOL(format) return pool_bags(format, is_max, table, bags, weights, divisors, out)
    switch (table.format) {
#if CK_BITS == 32
    CASE(CK_F16, POOL);
    CASE(CK_BF16, POOL);
    CASE(CK_Q8, POOL);
    CASE(CK_Q4, POOL);
#endif
    default: POOL(REAL_FORMAT);
    }
}

static int bag_sum(ck_table table, ck_bags bags, const real *weights, const real *divisors,
                   ck_tile out) {
    return pool(0, table, bags, weights, divisors, out);
}

static int bag_max(ck_table table, ck_bags bags, ck_tile out) {
    return pool(1, table, bags, NULL, NULL, out);
}

static void add_to_rows(ck_tile x, real scale, const int64_t *rows, char *table, int64_t stride) {
    const int64_t row_bytes = x.n_cols * REAL_BYTES, ahead = rows_ahead(row_bytes);
    for (int64_t r = -ahead; r < x.n_rows; r++) {
        if (r + ahead < x.n_rows)
            prefetch_span(table, rows[r + ahead] * stride, least(row_bytes + CACHE_LINE - 1, AHEAD_BYTES));
        if (r < 0) continue;
        const real *src = (const real *)(x.data + r * x.stride);
        real *dst = (real *)(table + rows[r] * stride);
        EACH_VECTOR(i, n, x.n_cols, {
            store_n(dst + i, n, mul_add(load_n(src + i, n, 0), splat(scale), load_n(dst + i, n, 0)));
        });
    }
}

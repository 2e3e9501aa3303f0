/* Sums and maxima of rows given by address. A strip of the result stays in registers while the
 * rows pass, and rows further on are prefetched, also across bags. */
#define STRIP 8

typedef struct {
    ck_pooling how;
    int64_t row_bytes;         /* Without a quantised row's scale and bias. */
    int64_t ahead, prefetched; /* How many rows on to prefetch, and at which row to stop. */
    int64_t final;             /* The last row that there is. */
} pooling;

INLINE void prefetch_span(const char *p, int64_t bytes) {
    UNROLLED for (int64_t at = 0; at < bytes; at += CACHE_LINE) prefetch(p, at);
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

/* Pools `vectors` vectors of `n` lanes, from column `col` on. The last one starts at `last_col`,
 * so that at the end of a row it overlaps the one before and needs no mask. With `resumes`, the
 * target holds what earlier rows gave. */
INLINE void pool_strip(ck_format format, int maximum_wanted, int vectors, int64_t n,
                       const pooling *job, int64_t first, const ck_bag *bag, int64_t col, int resumes) {
    const int quantized = format == CK_Q8 || format == CK_Q4;
    const int64_t last_col = least(col + (vectors - 1) * LANES, job->how.width - n);
    const int64_t offset = bytes_of(format, col), last_offset = bytes_of(format, last_col);
    const int64_t last_byte = bytes_of(format, last_col + n) - 1 + (quantized ? 8 : 0);
    const real one = 1, *weights = job->how.weights ? job->how.weights : &one;
    const int64_t weight_step = job->how.weights != NULL;
    const char *const *rows = job->how.rows;
#define TARGET(k) ((real *)bag->target + (k == vectors - 1 ? last_col : col + k * LANES))
    vec sums[STRIP];
    UNROLLED for (int k = 0; k < vectors; k++)
        sums[k] = resumes ? load(TARGET(k)) : splat(maximum_wanted && first < bag->end ? -INFINITY : 0);
    for (int64_t i = first; i < bag->end; i++) {
        if (i < job->prefetched) {
            const char *next = rows[i + job->ahead];
            if (!col && !ck_tuned_for_amd) prefetch_far(rows[least(i + CK_FAR_FACTOR * job->ahead, job->final)], 0);
            prefetch_span(next + offset, bytes_of(format, vectors * LANES));
            prefetch(next, last_byte);
        }
        vec scale = {0}, bias = {0}, weight = splat(weights[i * weight_step]);
        read_scale_and_bias(format, rows[i] + job->row_bytes, &scale, &bias);
        UNROLLED for (int k = 0; k < vectors; k++) {
            const int64_t at = k == vectors - 1 ? last_offset : offset + bytes_of(format, k * LANES);
            vec v = load_as(format, rows[i] + at, n);
            if (quantized) v = mul_add(v, scale, bias);
            if (maximum_wanted) sums[k] = choose(is_number(v), maximum(v, sums[k]), v);
            else sums[k] = mul_add(v, weight, sums[k]);
        }
    }
    if (job->how.update)
        UNROLLED for (int k = 0; k < vectors; k++)
            sums[k] = mul_add(sums[k], splat(job->how.scale), load_n(TARGET(k), n, 0));
    else if (bag->divisor != 1)
        UNROLLED for (int k = 0; k < vectors; k++) sums[k] /= (real)bag->divisor;
    UNROLLED for (int k = 0; k < vectors; k++) store_n(TARGET(k), n, sums[k]);
}

INLINE void pool_strips(ck_format format, int maximum_wanted, const pooling *job, int64_t first,
                        const ck_bag *bag, int resumes) {
    for (int64_t col = 0, left = (job->how.width + LANES - 1) / LANES, vectors; left; left -= vectors) {
        /* An overlap must stay within a strip, or an update would add to it twice. */
        vectors = left <= STRIP ? left : least(STRIP, left - 2);
#define POOL_STRIP(vectors) pool_strip(format, maximum_wanted, vectors, LANES, job, first, bag, col, resumes)
        switch (vectors) {
        CASE(1, POOL_STRIP);
        CASE(2, POOL_STRIP);
        CASE(3, POOL_STRIP);
        CASE(4, POOL_STRIP);
        CASE(5, POOL_STRIP);
        CASE(6, POOL_STRIP);
        CASE(7, POOL_STRIP);
        CASE(STRIP, POOL_STRIP);
        }
        col += vectors * LANES;
    }
}

INLINE void pool_bags(ck_format format, int maximum_wanted, const ck_pooling *how,
                      const ck_bag *bags, int64_t count) {
    const int64_t width = how->width, row_bytes = bytes_of(format, width), rows = bags[count - 1].end;
    const int64_t ahead = rows_ahead(row_bytes);
    const pooling job = {*how, row_bytes, ahead, how->cached ? 0 : rows - ahead, rows - 1};
    /* AMD's memory is quicker if the strips of a row are read close together in time. */
    const int in_bands = ck_tuned_for_amd && width > 2 * STRIP * LANES && !how->cached && !how->update;
    const int64_t band = in_bands ? CK_BAND_ROWS : rows;
    for (int64_t i = 0; i < least(CK_FAR_FACTOR * ahead, job.prefetched); i++)
        prefetch_far(how->rows[i], 0);
    for (int64_t b = 0, first = 0; b < count; first = bags[b++].end) {
        const ck_bag bag = bags[b];
        if (how->update) {
            const char *next = bags[least(b + CK_AHEAD_TARGETS, count - 1)].target;
            prefetch_far(bags[least(b + CK_FAR_FACTOR * CK_AHEAD_TARGETS, count - 1)].target, 0);
            prefetch_span(next, least(width * REAL_BYTES + CACHE_LINE - 1, CK_AHEAD_BYTES / 4));
        }
        if (width < LANES) {
            pool_strip(format, maximum_wanted, 1, width, &job, first, &bag, 0, 0);
            continue;
        }
        int64_t row = first;
        do {
            const ck_bag part = bag.end - row > band ? (ck_bag){bag.target, row + band, 1} : bag;
            pool_strips(format, maximum_wanted, &job, row, &part, row > first);
            row = part.end;
        } while (row < bag.end);
    }
}

static void pool(const ck_pooling *how, const ck_bag *bags, int64_t count) {
#define POOL(format)                                          \
    if (how->maximum) pool_bags(format, 1, how, bags, count); \
    else pool_bags(format, 0, how, bags, count)
    switch (how->format) {
    CASE(REAL_FORMAT, POOL);
#if CK_BITS == 32
    CASE(CK_F16, POOL);
    CASE(CK_BF16, POOL);
    CASE(CK_Q8, POOL);
    CASE(CK_Q4, POOL);
#endif
    default: break;
    }
}

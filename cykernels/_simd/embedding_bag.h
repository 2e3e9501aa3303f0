/* Sums and maxima of rows given by address. A strip of the result stays in registers while the
 * rows pass, and rows further on are prefetched, also across bags. */
#define STRIP 8

typedef struct {
    ck_pooling how;
    int64_t row_bytes;    /* Without a quantised row's scale and bias. */
    int64_t ahead, final; /* How many rows on to prefetch, and the last row that there is. */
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

/* Pools `vectors` vectors of `n` lanes, from column `col` on. */
INLINE void pool_strip(ck_format format, int maximum_wanted, int vectors, int64_t n,
                       const pooling *job, int64_t first, const ck_bag *bag, int64_t col) {
    const int quantized = format == CK_Q8 || format == CK_Q4;
    const int64_t offset = bytes_of(format, col), span = bytes_of(format, vectors * LANES);
    const int64_t last_byte = least(offset + span, job->row_bytes) - 1 + (quantized ? 8 : 0);
    const real one = 1, *weights = job->how.weights ? job->how.weights : &one;
    const int64_t weight_step = job->how.weights != NULL;
    vec sums[STRIP];
    UNROLLED for (int k = 0; k < vectors; k++)
        sums[k] = splat(maximum_wanted && first < bag->end ? -INFINITY : 0);
    for (int64_t i = first; i < bag->end; i++) {
        const char *row = job->how.rows[i], *next = job->how.rows[least(i + job->ahead, job->final)];
        if (!col) prefetch_far(job->how.rows[least(i + CK_FAR_FACTOR * job->ahead, job->final)], 0);
        prefetch_span(next + offset, span);
        prefetch(next, last_byte);
        vec scale = {0}, bias = {0}, weight = splat(weights[i * weight_step]);
        read_scale_and_bias(format, row + job->row_bytes, &scale, &bias);
        UNROLLED for (int k = 0; k < vectors; k++) {
            vec v = load_as(format, row + offset + bytes_of(format, k * LANES), n);
            if (quantized) v = mul_add(v, scale, bias);
            if (maximum_wanted) sums[k] = choose(is_number(v), maximum(v, sums[k]), v);
            else sums[k] = mul_add(v, weight, sums[k]);
        }
    }
    real *target = (real *)bag->target + col;
    if (job->how.update)
        UNROLLED for (int k = 0; k < vectors; k++)
            sums[k] = mul_add(sums[k], splat(job->how.scale), load_n(target + k * LANES, n, 0));
    else if (bag->divisor != 1)
        UNROLLED for (int k = 0; k < vectors; k++) sums[k] /= (real)bag->divisor;
    UNROLLED for (int k = 0; k < vectors; k++) store_n(target + k * LANES, n, sums[k]);
}

INLINE void pool_bags(ck_format format, int maximum_wanted, const ck_pooling *how,
                      const ck_bag *bags, int64_t count) {
    const int64_t width = how->width, row_bytes = bytes_of(format, width);
    const pooling job = {*how, row_bytes, least(CK_AHEAD_ROWS, 1 + CK_AHEAD_BYTES / row_bytes),
                         bags[count - 1].end - 1};
    for (int64_t i = 0; i < least(job.ahead, job.final + 1); i++) prefetch(how->rows[i], 0);
    for (int64_t b = 0, first = 0; b < count; first = bags[b++].end) {
        const ck_bag bag = bags[b];
        const char *next = bags[least(b + CK_AHEAD_TARGETS, count - 1)].target;
        for (int64_t at = 0; at < least(width * REAL_BYTES + CACHE_LINE - 1, 1024); at += CACHE_LINE)
            prefetch(next, at);
        int64_t col = 0;
#define POOL_STRIPS(vectors)                                                     \
    for (; col + vectors * LANES <= width; col += vectors * LANES)               \
        pool_strip(format, maximum_wanted, vectors, LANES, &job, first, &bag, col)
        POOL_STRIPS(STRIP);
        POOL_STRIPS(4);
        POOL_STRIPS(2);
        POOL_STRIPS(1);
        if (col < width) pool_strip(format, maximum_wanted, 1, width - col, &job, first, &bag, col);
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

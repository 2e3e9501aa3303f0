/* Rounds vectors to 8-bit codes, each with a scale of its own, and measures what that loses. */

/* Between these sizes of a vector's largest value, no step of a bound overflows or underflows.
 * A smaller vector is rounded as coarsely as the smallest, and a larger one has no bound. */
#define SMALLEST_ROUNDED 0x1p-30f
#define LARGEST_ROUNDED 0x1p40f
#define LEAST_ERROR 0x1p-14f /* In steps of a code, for each value. It covers what underflows. */
#define TO_INTEGER 0x1.8p23f /* Adding it rounds a number, and leaves that in the low bits. */

INLINE void decode_row(ck_format format, const char *row, int64_t n_cols, float *values) {
    vec scale, bias;
    read_scale_and_bias(format, row + bytes_of(format, n_cols), &scale, &bias);
    EACH_VECTOR(i, n, n_cols, {
        const vec v = load_as(format, row + bytes_of(format, i), n);
        store_n(values + i, n, is_quantized(format) ? mul_add(v, scale, bias) : v);
    });
}

INLINE float dot_product(const char *x, const float *y, int64_t count) {
    vec sums[GROUP] = {0};
#define ADD_PRODUCTS(k, at, n) sums[k] = mul_add(load_n(x + 4 * (at), n, 0), load_n(y + at, n, 0), sums[k]);
    EACH_GROUP(i, n, count, { IN_GROUP(k) ADD_PRODUCTS(k, i + k * LANES, LANES) }, { ADD_PRODUCTS(0, i, n) });
    return horizontal_sum(group_sum(sums));
}

/* Writes a row less `along` times the centre as floats, and returns the size of the largest. For a
 * distance `along` is 1. Otherwise it is the row's component along the centre. */
INLINE float centre_row(ck_format format, const char *row, int64_t n_cols, const ck_rounding *how,
                        float *values, float *along) {
    const float *centre = how->centre;
#define DECODE_IF(stored, name) if (format == stored) decode_row(stored, row, n_cols, values);
    CK_FUSED_FORMATS(DECODE_IF)
    for (int64_t i = 0; i < (format == CK_F64 ? n_cols : 0); i++) {
        double value;
        memcpy(&value, row + i * sizeof value, sizeof value);
        values[i] = how->distance ? value - ((const double *)how->centre)[i] : value;
    }
    if (format != CK_F32) row = (const char *)values;
    *along = how->distance ? format != CK_F64 : dot_product(row, centre, n_cols);
    const vec factor = splat(-*along);
    if (how->distance && format == CK_F64) centre = values; /* It has been subtracted already. */
    vec largest[GROUP] = {0};
#define SUBTRACT(k, at, n)                                                                 \
    {                                                                                      \
        const vec v = mul_add(factor, load_n(centre + at, n, 0), load_n(row + 4 * (at), n, 0)); \
        store(values + at, v), largest[k] = maximum(largest[k], magnitude(v));             \
    }
    EACH_GROUP(i, n, n_cols, { IN_GROUP(k) SUBTRACT(k, i + k * LANES, LANES) }, SUBTRACT(0, i, n));
    return horizontal_max(group_max(largest));
}

typedef struct {
    vec squares, lost_squares, codes;
    float largest_sum; /* Of those that MAX_CODE_SUM limits. */
} rounding_sums;

/* Makes `n` words from 4 * n values. A word's values lie `n` apart, so no lane needs another's. */
INLINE void round_words(const float *values, int64_t n, vec per_unit, vec offset, char *words,
                        rounding_sums *sums) {
    vec scaled[4], codes[4], lost[4];
    uvec word = {0};
    UNROLLED for (int i = 0; i < 4; i++) {
        scaled[i] = load_n(values + i * n, n, 0) * per_unit;
        const vec rounded = scaled[i] + offset;
        codes[i] = rounded - offset, lost[i] = scaled[i] - codes[i];
        word |= ((uvec)rounded & 255) << 8 * i;
    }
    store(words, (vec)word);
#define SQUARES(v) (mul_add(v[0], v[0], v[1] * v[1]) + mul_add(v[2], v[2], v[3] * v[3]))
    sums->squares += SQUARES(scaled), sums->lost_squares += SQUARES(lost);
    sums->codes += (codes[0] + codes[1]) + (codes[2] + codes[3]);
    vec parts[4]; /* The positive and the negative codes of each half of the words. */
    float totals[4];
    UNROLLED for (int i = 0; i < 4; i++) {
        const vec sign = splat(i % 2 ? -1 : 1);
        parts[i] = maximum(sign * codes[i & 2], splat(0)) + maximum(sign * codes[(i & 2) + 1], splat(0));
    }
    four_horizontal_sums(parts, totals);
    UNROLLED for (int i = 0; i < 4; i++)
        sums->largest_sum = totals[i] > sums->largest_sum ? totals[i] : sums->largest_sum;
}

/* `size` becomes the largest code. The compiler drops the sums that its caller does not use. */
INLINE rounding_sums round_row(const float *values, int64_t n_words, float size, int offset,
                               char *words) {
    rounding_sums sums = {0};
    EACH_VECTOR(i, n, n_words, {
        round_words(values + 4 * i, n, splat(MAX_CODE / size), splat(TO_INTEGER + offset), words + 4 * i, &sums);
    });
    return sums;
}

/* Rounds LANES rows from `first` on, into one lane each. `step` leads from word to word. */
INLINE void round_lanes(const ck_rows *rows, int64_t first,
                        const ck_rounding *how, int is_query, char *panel, int64_t step) {
    const int64_t n_cols = rows->n_cols, n_words = ck_count_words(n_cols);
    const int64_t row_bytes = (n_words + LANES - 1) / LANES * VEC_BYTES;
    char *words = how->work;
    float *values = (float *)(words + LANES * row_bytes), sizes[LANES] = {0}, alongs[LANES] = {0};
    vec squares[LANES] = {0}, lost_squares[LANES] = {0}, codes[LANES] = {0};
    memset(values + n_cols, 0, 2 * VEC_BYTES);
    for (int64_t r = 0; r < least(LANES, rows->n_rows - first); r++) {
        const char *row = rows->addresses ? rows->addresses[first + r] : row_or_last(rows, first + r);
        sizes[r] = centre_row(rows->format, row, n_cols, how, values, alongs + r);
        sizes[r] = sizes[r] < SMALLEST_ROUNDED ? SMALLEST_ROUNDED : sizes[r];
        char *own_words = words + r * row_bytes;
        rounding_sums sums = round_row(values, n_words, sizes[r], is_query ? 0 : ROW_OFFSET, own_words);
        if (MAX_CODE_SUM && is_query && sums.largest_sum > MAX_CODE_SUM) {
            /* Rounding moves such a sum by at most 8, each time. */
            sizes[r] *= (sums.largest_sum + 8) / (MAX_CODE_SUM - 8);
            sums = round_row(values, n_words, sizes[r], 0, own_words);
        }
        squares[r] = sums.squares, lost_squares[r] = sums.lost_squares;
        if (is_query) codes[r] = sums.codes;
    }
    for (int64_t word = 0; word < n_words; word += LANES) {
        vec square[LANES];
        UNROLLED for (int r = 0; r < LANES; r++) square[r] = load(words + r * row_bytes + 4 * word);
        transpose(square);
        UNROLLED for (int i = 0; i < LANES; i++)
            if (word + i < n_words) store(panel + (word + i) * step, square[i]);
    }

    const vec size = load(sizes);
    vec scale = size / splat(MAX_CODE);
    vec along = how->distance ? splat(0) : load(alongs);
    vec length = square_root(fold_each(FOLD_SUM, squares)) * scale;
    vec error = (square_root(fold_each(FOLD_SUM, lost_squares)) + LEAST_ERROR * sqrtf(n_cols)) * scale;
    mask is_bounded = less(size + magnitude(along), splat(LARGEST_ROUNDED));
    if (how->normalizes) {
        const vec whole = square_root(length * length + along * along);
        is_bounded &= less(splat(SMALLEST_ROUNDED), whole);
        scale /= whole, along /= whole, length /= whole, error /= whole;
    }
    error = choose(is_bounded, error, splat(NAN)); /* No floor then rules the vector out. */
    /* The slack covers every rounding of floats, here and in the exact scores. */
    const float slack = (n_cols + 16) * 0x1p-21f;
    const vec longest = length + error, bias = (slack * longest * longest - length * length) / 2;
    vec terms[4] = {longest, error, along, (longest + magnitude(along)) * sqrtf(slack)};
    if (is_query) terms[0] = error, terms[1] = longest;
    if (how->distance) terms[2 + is_query] = bias, terms[3 - is_query] = splat(1);
    panel += n_words * step;
    store(panel + CK_SCALE * step, scale);
    UNROLLED for (int i = 0; i < 4; i++) store(panel + (CK_TERMS + i) * step, terms[i]);
    if (is_query) {
        const vec total = fold_each(FOLD_SUM, codes);
        const vec start = choose(is_bounded & is_number(total), total, splat(0));
        store(panel + CK_START * step, (vec)(__builtin_convertvector(start, ivec) * -ROW_OFFSET));
    }
}

static void round_rows(const ck_rows *rows, const ck_rounding *how,
                       char *panels) {
    const int64_t panel_rows = how->is_query ? CK_QUERY_PANEL : SCREEN_ROWS;
    const int64_t bytes = ck_rounded_bytes(rows->n_cols, how->is_query);
    const int64_t n_lanes = (rows->n_rows + panel_rows - 1) / panel_rows * panel_rows;
    for (int64_t first = 0; first < n_lanes; first += LANES) {
        char *panel = panels + (first - first % panel_rows) * bytes + first % panel_rows * 4;
        if (how->is_query) round_lanes(rows, first, how, 1, panel, 4 * panel_rows);
        else round_lanes(rows, first, how, 0, panel, 4 * panel_rows);
    }
}

/* Rounds vectors to 8-bit codes, each with a scale of its own, and measures what that loses. */

/* Between these sizes of a vector's largest value, no step of a bound overflows or underflows.
 * A smaller vector is rounded as coarsely as the smallest, and a larger one has no bound. */
#define SMALLEST_ROUNDED 0x1p-30f
#define LARGEST_ROUNDED 0x1p40f
#define TO_INTEGER 0x1.8p23f /* Adding it rounds a number, and leaves that in the low bits. */

INLINE vec centre_values(ck_format format, const char *row, int64_t n_cols, const float *centre,
                         float *values) {
    vec scale, bias, largest = splat(0);
    read_scale_and_bias(format, row + bytes_of(format, n_cols), &scale, &bias);
    EACH_VECTOR(i, n, n_cols, {
        vec v = load_as(format, row + bytes_of(format, i), n);
        if (is_quantized(format)) v = mul_add(v, scale, bias);
        v = choose(key_greater(splat_key(n), lane_numbers()), v - load_n(centre + i, n, 0), splat(0));
        store(values + i, v);
        largest = maximum(largest, magnitude(v));
    });
    return largest;
}

/* Writes the row less the centre as floats, and returns the size of the largest. */
INLINE float stage_row(ck_format format, const char *row, int64_t n_cols, const void *centre,
                       float *values) {
    vec largest = splat(0);
#define CENTRE_IF(stored, name) \
    if (format == stored) largest = centre_values(stored, row, n_cols, centre, values);
    FOR_TABLE_FORMATS(CENTRE_IF)
    if (format == CK_F64) {
        for (int64_t i = 0; i < n_cols; i++) {
            double value;
            memcpy(&value, row + i * sizeof value, sizeof value);
            values[i] = value - ((const double *)centre)[i];
        }
        for (int64_t i = 0; i < n_cols; i += LANES) largest = maximum(largest, magnitude(load(values + i)));
    }
    return horizontal_max(largest);
}

typedef struct {
    vec squares, lost_squares, codes;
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
}

/* Rounds LANES rows from `first` on, into one lane each. `step` leads from word to word. */
INLINE void round_lanes(const ck_screen *screen, const ck_rows *rows, int64_t first,
                        const ck_rounding *how, int is_query, char *panel, int64_t step) {
    const int64_t n_cols = rows->n_cols, n_words = ck_count_words(n_cols);
    const int64_t row_bytes = (n_words + LANES - 1) / LANES * VEC_BYTES;
    const vec offset = splat(TO_INTEGER + (is_query ? 0 : screen->row_offset));
    char *words = how->work;
    float *values = (float *)(words + LANES * row_bytes), sizes[LANES] = {0};
    vec squares[LANES] = {0}, lost_squares[LANES] = {0}, codes[LANES] = {0};
    memset(values + n_cols, 0, 2 * VEC_BYTES);
    for (int64_t r = 0; r < least(LANES, rows->n_rows - first); r++) {
        const char *row = rows->addresses ? rows->addresses[first + r] : row_or_last(rows, first + r);
        sizes[r] = stage_row(rows->format, row, n_cols, how->centre, values);
        const vec per_unit = splat(screen->max_code) / maximum(splat(sizes[r]), splat(SMALLEST_ROUNDED));
        rounding_sums sums = {0};
        EACH_VECTOR(i, n, n_words, {
            round_words(values + 4 * i, n, per_unit, offset, words + r * row_bytes + 4 * i, &sums);
        });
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

    /* In units of the scale. The slack covers every rounding, here and in the exact scores. */
    const float slack = (n_cols + 16) * 0x1p-22f;
    const vec size = load(sizes), sum = fold_each(FOLD_SUM, squares), length = square_root(sum);
    const vec lost = square_root(fold_each(FOLD_SUM, lost_squares)) + 0x1p-14f * sqrtf(n_cols);
    const vec longest = (length + lost) * (1 + slack);
    vec scale = maximum(size, splat(SMALLEST_ROUNDED)) / splat(screen->max_code);
    mask is_bounded = less(size, splat(LARGEST_ROUNDED));
    if (how->normalizes) scale = 1 / length, is_bounded &= less(splat(SMALLEST_ROUNDED), size);
    panel += n_words * step;
    store(panel + CK_SCALE * step, scale);
    store(panel + CK_LENGTH * step, longest * scale);
    store(panel + CK_ERROR * step, choose(is_bounded, (lost + slack * longest) * scale, splat(NAN)));
    store(panel + CK_BIAS * step, how->distance ? (slack - 1) / 2 * sum * scale * scale : splat(0));
    if (is_query) {
        const vec total = fold_each(FOLD_SUM, codes);
        const vec start = choose(is_bounded & is_number(total), total, splat(0));
        store(panel + CK_START * step, (vec)(__builtin_convertvector(start, ivec) * -screen->row_offset));
    }
}

static void round_rows(const ck_screen *screen, const ck_rows *rows, const ck_rounding *how,
                       char *panels) {
    const int64_t panel_rows = how->is_query ? CK_QUERY_PANEL : screen->panel_rows;
    const int64_t bytes = ck_rounded_bytes(rows->n_cols, how->is_query);
    const int64_t unit = how->is_query ? LANES : panel_rows; /* A panel of rows is read whole. */
    for (int64_t first = 0; first < (rows->n_rows + unit - 1) / unit * unit; first += LANES) {
        char *panel = panels + (first - first % panel_rows) * bytes + first % panel_rows * 4;
        if (how->is_query) round_lanes(screen, rows, first, how, 1, panel, 4 * panel_rows);
        else round_lanes(screen, rows, first, how, 0, panel, 4 * panel_rows);
    }
}

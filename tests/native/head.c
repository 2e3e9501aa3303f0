/* The output head's microkernels, on small whole numbers and equal logits, which give exact
 * results in every format and order of summation. */
#include <stdlib.h>

#include "check.h"

enum { ROWS = 70, QUERIES = 7, WIDEST = 140, LONGEST = 600 };

static const ck_simd *math;

#if CK_BITS == 32
static const ck_format FORMATS[] = {CK_F32, CK_F16, CK_BF16, CK_ROWWISE8, CK_ROWWISE4};
#else
static const ck_format FORMATS[] = {CK_F64};
#endif

/* Stores values of 1, 2, 4 and 8, and returns the row's size. Codes have scale 1 and bias 1. */
static int64_t store_row(const real *values, int64_t width, ck_format format, uint8_t *row) {
    const float ones[] = {1, 1};
    const uint16_t half_ones[] = {0x3c00, 0x3c00};
    for (int64_t i = 0; i < width; i++) {
        const int code = values[i] - 1, exponent = ilogb(values[i]);
        const uint16_t half = format == CK_F16 ? (15 + exponent) << 10 : (127 + exponent) << 7;
        if (format == CK_ROWWISE8) row[i] = code;
        else if (format == CK_ROWWISE4) row[i / 2] = i % 2 ? row[i / 2] | code << 4 : code;
        else if (format == REAL_FORMAT) memcpy(row + i * sizeof(real), values + i, sizeof(real));
        else memcpy(row + 2 * i, &half, 2);
    }
    if (format == CK_ROWWISE8) return memcpy(row + width, ones, 8), width + 8;
    if (format == CK_ROWWISE4) return memcpy(row + width / 2, half_ones, 4), width / 2 + 4;
    return width * (format == REAL_FORMAT ? sizeof(real) : 2);
}

static void check_scores(ck_format format, int64_t width, int64_t n_queries, int distance) {
    static real w[ROWS][WIDEST], x[QUERIES][WIDEST], work[2 * ROWS * WIDEST];
    static real by_rows[QUERIES][ROWS], by_panels[QUERIES][ROWS];
    static uint8_t stored[sizeof w];
    ck_rows table = {(char *)stored, ROWS, width, 0, format};
    const ck_rows queries = {(char *)x, n_queries, width, sizeof *x, REAL_FORMAT};
    for (int64_t r = 0; r < ROWS; r++) {
        for (int64_t i = 0; i < width; i++) w[r][i] = 1 << rand() % 4;
        table.stride = store_row(w[r], width, format, stored + r * table.stride);
    }
    for (int64_t q = 0; q < n_queries; q++) {
        for (int64_t i = 0; i < width; i++) x[q][i] = rand() % 16 - 8;
        real *arranged = work + q * math->packed_length(format, width);
        math->pack_query(x[q], width, format, distance, arranged);
    }
    math->score_rows(work, n_queries, &table, distance, *by_rows, ROWS);
    math->pack_panels(&table, work);
    math->score_panels(&queries, work, ROWS, distance, 0, 0, *by_panels, ROWS);
    for (int64_t q = 0; q < n_queries; q++)
        for (int64_t r = 0; r < ROWS; r++) {
            double want = 0;
            for (int64_t i = 0; i < width; i++)
                want += distance ? -(x[q][i] - w[r][i]) * (x[q][i] - w[r][i]) : x[q][i] * w[r][i];
            CHECK(by_rows[q][r] == want && by_panels[q][r] == want, "format %d, width %d", format,
                  (int)width);
        }
}

/* Every third token is likely. The filters keep half of the first four, and u takes the second. */
static void check_sampling(int64_t n) {
    static real logits[LONGEST], listed[2 * LONGEST], weights[2 * LONGEST], work[8 * LONGEST];
    static int64_t ids[2 * LONGEST];
    for (int64_t i = 0; i < n; i++) logits[i] = i % 3 == 1 ? 5 : i % 3 ? -1000 : -INFINITY;
    const double u = 0.75;
    int64_t count = n, id;
    CHECK(math->list_top_k(logits, &count, 4, listed, ids, work) == 5, "length %d", (int)n);
    const double total = math->weigh(listed, count, 5, 1, weights);
    math->keep_top_p(listed, count, 5, 1, 0.5, total, weights, work);
    CHECK(total == 4 && ids[math->draw(weights, count, u)] == 4, "length %d", (int)n);
    if (n <= 64) {
        const ck_rows row = {(char *)logits, 1, n, 0, REAL_FORMAT};
        math->sample_short_rows(&row, &(ck_sampling){1, 4, 0.5, 0}, 0, &u, &id, 1, work);
        CHECK(id == 4, "short row of %d", (int)n);
    }
    ck_logsumexp state = {-INFINITY, 0};
    math->update_logsumexp(logits, n, &state);
    CHECK(state.max == 5 && state.sum == (n + 1) / 3, "logsumexp of %d", (int)n);
    logits[n - 1] = NAN;
    CHECK(isnan(math->largest_logit(logits, n)), "NaN in %d", (int)n);
}

void output_head(const ck_simd *tested) {
    math = tested;
    for (int f = 0; f < COUNT(FORMATS); f++)
        for (int64_t width = 1; width <= WIDEST; width += width < 20 ? 1 : 13)
            if (FORMATS[f] != CK_ROWWISE4 || width % 2 == 0)
                for (int distance = 0; distance < 2; distance++)
                    check_scores(FORMATS[f], width, 1 + rand() % QUERIES, distance);
    for (int64_t n = 11; n < LONGEST; n++) check_sampling(n);
}

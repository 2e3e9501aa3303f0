/* Every length around the vector widths, in arrays that touch an inaccessible page. The values
 * are small whole numbers, so that results are exact in every format and order of summation. */
#include <stdlib.h>

#include "check.h"

enum { LONGEST = 150, ROWS = 3 };

static const ck_simd *math;
static int fence_at_end;

static char *random_bytes(int64_t bytes) {
    char *data = fenced(bytes);
    for (int64_t i = 0; i < bytes; i++) data[i] = rand();
    return data;
}

#define VALUES(tile) ((real *)(tile).data)

static ck_tile random_tile(int64_t rows, int64_t cols) {
    const ck_tile tile = tile_of(fenced(rows * cols * sizeof(real)), rows, cols);
    for (int64_t i = 0; i < rows * cols; i++) VALUES(tile)[i] = rand() % 16 - 8;
    return tile;
}

/* ROWS runs of n adjacent values, which are the tile's rows or else its columns. */
static ck_tile random_runs(int64_t n, int column_major) {
    const ck_tile tile = random_tile(ROWS, n);
    return column_major ? (ck_tile){tile.data, n, ROWS, tile.stride, tile.format, 1} : tile;
}

static void check_reductions(int64_t n, int column_major) {
    const ck_tile a = random_runs(n, column_major), b = random_runs(n, column_major);
    const ck_tile shifted = random_runs(n, column_major), no_exps = {0};
    const int64_t row_step = column_major ? 1 : n, step = column_major ? n : 1;
    real *tops = VALUES(random_tile(1, a.n_rows)), *dots = VALUES(random_tile(1, a.n_rows));
    real *logs = VALUES(random_tile(1, a.n_rows)), *totals = VALUES(random_tile(1, a.n_rows));
    math->row_max(a, tops);
    math->row_sum(a, totals);
    math->row_dot(a, b, dots);
    math->row_shift(a, tops, dots, shifted);
    math->row_exp_sum_minus_one(a, tops, no_exps, (ck_strided){0}, logs);
    math->log_normalizers(tops, logs, a.n_rows, 0, logs);
    for (int64_t row = 0; row < a.n_rows; row++) {
        double top = -INFINITY, total = 0, dot = 0, sum = 0;
        for (int64_t k = 0, i = row * row_step; k < a.n_cols; k++, i += step) {
            top = fmax(top, VALUES(a)[i]), total += VALUES(a)[i], dot += VALUES(a)[i] * VALUES(b)[i];
            sum += exp(VALUES(a)[i] - tops[row]);
            CHECK(VALUES(shifted)[i] == VALUES(a)[i] - tops[row] - dots[row], "n = %ld", n);
        }
        CHECK(tops[row] == top && totals[row] == total && dots[row] == dot, "n = %ld", n);
        CHECK(fabs(logs[row] - log(sum)) < 32 * EPSILON, "n = %ld", n);
    }
}

static void check_rows(int64_t n) { check_reductions(n, 0); }
static void check_columns(int64_t n) { check_reductions(n, 1); }

static void check_clip_and_mask(int64_t n) {
    const ck_tile x = random_tile(1, n), z = random_tile(1, n);
    const ck_masking how = {.clip = 5, .scale = 2, .mask = random_tile(1, n), .mask_is_bool = 1};
    const char *keep = random_bytes(n);
    VALUES(x)[n - 1] = NAN;
    math->widen(keep, CK_BOOL, n, VALUES(how.mask));
    math->clip_scale_mask(x, &how, z);
    for (int64_t i = 0; i < n; i++) {
        const double kept = i == n - 1 ? NAN : 2 * fmax(-5, fmin(5, VALUES(x)[i]));
        CHECK(same(VALUES(z)[i], keep[i] ? kept : -INFINITY), "n = %ld", n);
    }
}

static void check_halves(int64_t n) {
    for (ck_format format = CK_F16; format <= CK_BF16; format++) {
        const ck_tile x = random_tile(1, n), back = random_tile(1, n);
        char *halves = fenced(2 * n);
        math->narrow(VALUES(x), n, format, halves, n % 2);
        math->widen(halves, format, n, VALUES(back));
        CHECK(!memcmp(x.data, back.data, x.stride), "n = %ld, format %d", n, format);
    }
}

/* The sum and the maximum of a row taken twice, when it is stored in `format`. */
static void check_pool(const ck_tile x, const char *row, ck_format format) {
    const ck_tile pooled = random_tile(1, x.n_cols);
    const ck_rows table = {.data = row, .n_rows = 1, .format = format};
    const ck_bags bags = {(int64_t[]){0, 0}, (int64_t[]){0, 2}, 1};
    for (int is_max = 0; is_max < 2; is_max++) {
        CHECK(!(is_max ? math->bag_max(table, bags, pooled) : math->bag_sum(table, bags, NULL, NULL, pooled)),
              "width %ld", x.n_cols);
        for (int64_t i = 0; i < x.n_cols; i++)
            CHECK(fabs(VALUES(pooled)[i] - (2 - is_max) * VALUES(x)[i]) < 1e-5, "width %ld, format %d",
                  x.n_cols, format);
    }
}

static void check_bags(int64_t n) {
    const ck_tile x = random_tile(1, n);
    check_pool(x, x.data, REAL_FORMAT);
    for (ck_format format = CK_F16; format <= CK_BF16 && CK_BITS == 32; format++) {
        char *row = fenced(2 * n);
        math->narrow(VALUES(x), n, format, row, 0);
        check_pool(x, row, format);
    }
}

static void check_quantized_bags(int64_t n) {
    if (CK_BITS != 32 || n == 1) return;
    const ck_tile x = random_tile(1, n);
    VALUES(x)[0] = -8, VALUES(x)[n - 1] = 7; /* Each value then has a code. */
    for (ck_format format = CK_ROWWISE8; format <= (n % 2 ? CK_ROWWISE8 : CK_ROWWISE4); format++) {
        char *row = fenced(format == CK_ROWWISE8 ? n + 8 : n / 2 + 4);
        CHECK(!math->encode_row(VALUES(x), n, format, row), "n = %ld", n);
        check_pool(x, row, format);
    }
}

/* The position of the largest of n values, which it then takes out. */
static int64_t take_largest(real *values, int64_t n, int64_t step) {
    int64_t best = 0;
    for (int64_t i = 0; i < n; i++) best = values[i * step] > values[best * step] ? i : best;
    values[best * step] = -INFINITY;
    return best;
}

static void check_top_k(int64_t n) {
    const ck_ordering floats = {.is_float = 1};
    const ck_tile x = random_tile(1, n), short_rows = random_runs(n, 1);
    const int64_t k = (n + 1) / 2;
    key keys[2 * LONGEST], spare[2 * LONGEST], *columns = fenced(2 * n * sizeof(key));
    int64_t indices[2 * LONGEST], order[2 * LONGEST];
    math->keep_largest(keys, indices, math->list_contenders(x.data, n, floats, k, keys, indices, spare), k);
    CHECK(math->rank_keys(keys, k, order, spare), "n = %ld", n);
    for (int64_t place = 0; place < k; place++)
        CHECK(indices[order[place]] == take_largest(VALUES(x), n, 1), "n = %ld, place %ld", n, place);
    math->row_top_k_by_insertion(short_rows, floats, 2, columns);
    for (int64_t i = 0; i < 2 * n; i++)
        CHECK(columns[i] == take_largest(VALUES(short_rows) + i % n, ROWS, n), "n = %ld, place %ld", n, i);
}

static void check_copies(int64_t n) {
    for (int64_t size = 1; size <= 17; size++)
        for (int64_t step = 0; step <= 2 * size; step += size) { /* Broadcast, adjacent, strided. */
            start_fences(fence_at_end);
            const int64_t span = (n - 1) * step + size;
            const ck_strided src = {random_bytes(span), 0, step}, dst = {fenced(n * size), 0, size};
            math->copy(dst, src, 1, n, size, n % 2);
            for (int64_t i = 0; i < n; i++)
                CHECK(!memcmp(dst.data + i * size, src.data + i * step, size),
                      "n = %ld, size %ld, step %ld", n, size, step);
        }
}

static void check_lookups(int64_t n) {
    static const char zeros[LONGEST];
    const ck_rows table = {.data = random_bytes(ROWS * n), .n_rows = ROWS, .stride = n};
    const int64_t padding = 1;
    int64_t *ids = memcpy(fenced(ROWS * sizeof *ids), (int64_t[]){2, 1, 0}, ROWS * sizeof *ids);
    for (int stream = 0; stream < 2; stream++) {
        char *rows = fenced(ROWS * n);
        CHECK(!math->gather_rows(table, n, ids, ROWS, ROWS, &padding, (ck_strided){rows, n}, stream), "n = %ld", n);
        for (int i = 0; i < ROWS; i++)
            CHECK(!memcmp(rows + i * n, ids[i] == 1 ? zeros : table.data + ids[i] * n, n),
                  "n = %ld, row %d", n, i);
    }
    ids[0] = fence_at_end ? ROWS : -1;
    CHECK(math->gather_rows(table, n, ids, ROWS, ROWS, &padding, (ck_strided){fenced(ROWS * n), n}, 0),
          "id %ld", ids[0]);
}

void tails(const ck_simd *tested_math) {
    void (*const checks[])(int64_t) = {
        check_rows,  check_columns, check_clip_and_mask, check_halves,  check_bags,
        check_top_k, check_copies,  check_quantized_bags, check_lookups};
    math = tested_math;
    for (fence_at_end = 0; fence_at_end < 2; fence_at_end++)
        for (int64_t n = 1; n <= LONGEST; n++)
            for (int i = 0; i < COUNT(checks) && !failures; i++) {
                start_fences(fence_at_end);
                checks[i](n);
            }
}

/* The steps of a transformer's layer, against the C library in double. */
#include <stdlib.h>

#include "check.h"

enum { LONGEST = 70, ROOM = 128 * 128 };

static const ck_simd *math;

static ck_tile random_tile(int64_t rows, int64_t cols) {
    real *values = fenced(rows * cols * sizeof(real));
    for (int64_t i = 0; i < rows * cols; i++) values[i] = rand() % 401 / 100.0 - 2;
    return tile_of(values, rows, cols);
}

static real *row(ck_tile x, int64_t r) { return (real *)(x.data + r * x.stride); }
static int is_near(double got, double want) { return fabs(got - want) < 64 * EPSILON; }

static void check_attention(int64_t n) {
    const int64_t width = 1 + n % 19;
    const ck_tile q = random_tile(n, width), k = random_tile(n, width), v = random_tile(n, width);
    const ck_tile out = random_tile(n, width);
    static real room[7][ROOM];
    int64_t n_visible[LONGEST];
    ck_attention state = {0, width, room[0], room[1], room[2], room[3], room[4], room[5], room[6]};
    for (int64_t i = 0; i < n; i++) n_visible[i] = i + 1;
    math->start_attention(&state, q, 0.25);
    for (int64_t first = 0; first < n; first += 24) {
        const int64_t count = n - first < 24 ? n - first : 24;
        const ck_masking causal = {.scale = 1, .n_visible = n_visible, .first_col = first};
        math->attend(&state, tile_of(row(k, first), count, width), tile_of(row(v, first), count, width), &causal);
    }
    math->finish_attention(&state, 0, out);
    for (int64_t i = 0; i < n; i++) {
        double sum = 0, totals[LONGEST] = {0};
        for (int64_t j = 0; j <= i; j++) {
            double score = 0;
            for (int64_t d = 0; d < width; d++) score += 0.25 * row(q, i)[d] * row(k, j)[d];
            sum += exp(score);
            for (int64_t d = 0; d < width; d++) totals[d] += exp(score) * row(v, j)[d];
        }
        for (int64_t d = 0; d < width; d++) CHECK(is_near(row(out, i)[d], totals[d] / sum), "n = %ld", n);
    }
}

static void check_activations(int64_t n) {
    const ck_tile x = random_tile(1, n), gelu = random_tile(1, n), silu = random_tile(1, n);
    math->activate(CK_GELU, x, gelu), math->activate(CK_SILU, x, silu);
    for (int64_t i = 0; i < n; i++) {
        const double value = row(x, 0)[i];
        CHECK(is_near(row(gelu, 0)[i], value * erfc(-value / sqrt(2)) / 2), "n = %ld", n);
        CHECK(is_near(row(silu, 0)[i], value / (1 + exp(-value))), "n = %ld", n);
    }
}

static void check_layer_norm(int64_t n) {
    const ck_tile x = random_tile(3, n), out = random_tile(1, n);
    double mean = 0, variance = 0.5;
    math->normalize(tile_of(x.data, 1, n), 1, row(x, 1), row(x, 2), variance, out);
    for (int64_t i = 0; i < n; i++) mean += row(x, 0)[i] / (double)n;
    for (int64_t i = 0; i < n; i++) variance += pow(row(x, 0)[i] - mean, 2) / n;
    for (int64_t i = 0; i < n; i++)
        CHECK(is_near(row(out, 0)[i], (row(x, 0)[i] - mean) / sqrt(variance) * row(x, 1)[i] + row(x, 2)[i]), "n = %ld", n);
}

static void check_rotation(int64_t n) {
    const ck_tile x = random_tile(1, 2 * n), rotation = random_tile(2, n), out = random_tile(1, 2 * n);
    double frequencies[LONGEST];
    for (int64_t j = 0; j < n; j++) frequencies[j] = 1.0 / (j + 1);
    math->find_rotation(1000, frequencies, n, row(rotation, 0), row(rotation, 1));
    for (int interleaved = 0; interleaved < 2; interleaved++) {
        math->rotate(x, rotation.data, 0, n, interleaved, (ck_strided){0}, (ck_strided){0}, out);
        for (int64_t j = 0; j < n; j++) {
            const int64_t a = interleaved ? 2 * j : j, b = interleaved ? a + 1 : a + n;
            const double c = cos(1000 * frequencies[j]), s = sin(1000 * frequencies[j]);
            CHECK(is_near(row(out, 0)[a], row(x, 0)[a] * c - row(x, 0)[b] * s), "n = %ld", n);
            CHECK(is_near(row(out, 0)[b], row(x, 0)[b] * c + row(x, 0)[a] * s), "n = %ld", n);
        }
    }
}

void transformer_layer(const ck_simd *tested_math) {
    void (*const checks[])(int64_t) = {check_attention, check_activations, check_layer_norm, check_rotation};
    math = tested_math;
    for (int64_t n = 1; n <= LONGEST; n++)
        for (int i = 0; i < COUNT(checks) && !failures; i++) {
            start_fences(1);
            checks[i](n);
        }
}

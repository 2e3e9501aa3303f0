/* Chooses the scales, biases and codes of a block in a K format, by weighted least squares.
 *
 * Each sub-block gets a lane. Its scale and bias are first fitted freely, and then rounded to multiples
 * of the block's factors. No operation is fused, so every target writes the same bytes.
 */
#pragma once

#include "../vec/vec.h"
#include "gguf.h"

enum { MAX_SUB_BLOCKS = 16 };

typedef struct {
    float scale_factor, bias_factor;
    /* Multiples of the first factor, and of minus the second. */
    float scales[MAX_SUB_BLOCKS], biases[MAX_SUB_BLOCKS];
    uint8_t codes[CK_MAX_BLOCK_VALUES];
} k_fit;

/* Value i of each, and its weight, is at i * MAX_SUB_BLOCKS. Codes run from `bottom` to `top`. */
typedef struct {
    const float *x, *weights;
    int count;
    float bottom, top;
} sub_blocks;

/* If so, it cannot be positive. Otherwise the codes are signed. */
INLINE int has_bias(sub_blocks s) { return s.bottom == 0; }

typedef struct {
    vec scale, bias, error;
} line;

INLINE vec round_within(vec x, float bottom, float top) {
    return minimum(maximum(x, splat(bottom)), splat(top)) + 0x1.8p23f - 0x1.8p23f;
}

INLINE vec divide_or_zero(vec a, vec b) {
    return zero_where(less(magnitude(b), splat(0x1p-64f)), a / b);
}

INLINE line better_line(line best, line other) {
    const mask wins = less(other.error, best.error);
    return (line){choose(wins, other.scale, best.scale), choose(wins, other.bias, best.bias),
                  choose(wins, other.error, best.error)};
}

/* Rounds the values to a scale and a bias. Returns those with their error or, if `refits`, the
 * least-squares line through the same codes. */
INLINE line try_line(sub_blocks s, vec scale, vec bias, int refits) {
    const vec per_unit = divide_or_zero(splat(1), scale);
    vec total = {0}, codes = {0}, squares = {0}, residuals = {0}, products = {0}, error = {0};
    for (int i = 0; i < s.count; i++) {
        const vec x = load(s.x + i * MAX_SUB_BLOCKS) - bias, weight = load(s.weights + i * MAX_SUB_BLOCKS);
        const vec code = round_within(x * per_unit, s.bottom, s.top), residual = x - code * scale;
        const vec weighted_code = weight * code, weighted_residual = weight * residual;
        total += weight, codes += weighted_code, squares += weighted_code * code;
        residuals += weighted_residual, products += weighted_residual * code;
        error += weighted_residual * residual;
    }
    if (!refits) return (line){scale, bias, error};
    /* If all codes are equal, no shift is determined. */
    const vec determinant = total * squares - codes * codes;
    vec shift = divide_or_zero(squares * residuals - codes * products, determinant);
    shift = zero_where(less(determinant, total * squares * 0x1p-16f), shift);
    shift = has_bias(s) ? minimum(shift, -bias) : splat(0);
    const vec stretch = divide_or_zero(products - shift * codes, squares);
    /* The new error is a difference, so it is rounded up: no line should win by cancellation. */
    error = error * (1 + 0x1p-12f) + shift * (total * shift - 2 * residuals) - stretch * stretch * squares;
    return (line){scale + stretch, bias + shift, error};
}

/* The error of a large value counts up to five times. That raises the plain error by about 1%, and lowers a
 * language model's perplexity by several times as much. */
INLINE void weigh_values(const float *x, int count, float *weights) {
    vec squares = {0};
    for (int i = 0; i < count; i++) squares += load(x + i * MAX_SUB_BLOCKS) * load(x + i * MAX_SUB_BLOCKS);
    const vec per_square = divide_or_zero(splat(count / 2), squares);
    for (int i = 0; i < count; i++) {
        const vec value = load(x + i * MAX_SUB_BLOCKS);
        store(weights + i * MAX_SUB_BLOCKS, minimum(1 + value * value * per_square, splat(5)));
    }
}

/* Tries grids that are a little finer and coarser than the one that just spans the values. A bias
 * then moves the best one, so rounding and refitting take a few more rounds. */
INLINE line fit_freely(sub_blocks s) {
    vec low = splat(0), high = load(s.x);
    for (int i = 0; i < s.count; i++) {
        const vec x = load(s.x + i * MAX_SUB_BLOCKS);
        low = choose(less(x, low), x, low), high = choose(less(high, x), x, high);
    }
    const vec span = has_bias(s) ? high - low : choose(less(-low, high), -high, -low);
    const vec bias = has_bias(s) ? low : splat(0);
    const float steps = has_bias(s) ? s.top : -s.bottom;
    line best = try_line(s, span / steps, bias, 1);
    best.error *= 0.999f; /* In a tie, equal sub-blocks should get equal scales, which round better. */
    for (int i = -8; i <= 8; i++)
        if (i) best = better_line(best, try_line(s, span / (steps + i / 8.0f), bias, 1));
    for (int i = 0; i < 3 && has_bias(s); i++)
        best = better_line(best, try_line(s, best.scale, best.bias, 1));
    return best;
}

/* Tries the multiples of the factors around a free fit. Returns the best multiples. */
INLINE line fit_multiples(sub_blocks s, const k_fit *fit, vec scale, vec bias) {
    const vec scales = divide_or_zero(scale, splat(fit->scale_factor));
    const vec biases = divide_or_zero(-bias, splat(fit->bias_factor));
    const int bias_reach = has_bias(s);
    line best = {splat(0), splat(0), splat(INFINITY)};
    for (int i = -1; i <= 1; i++)
        for (int j = -bias_reach; j <= bias_reach; j++) {
            const vec a = round_within(scales + (float)i, has_bias(s) ? 0 : -128, has_bias(s) ? 63 : 127);
            const vec b = round_within(biases + (float)j, 0, 63);
            const vec error = try_line(s, a * fit->scale_factor, -b * fit->bias_factor, 0).error;
            best = better_line(best, (line){a, b, error});
        }
    return best;
}

/* To float16. A subnormal one is so coarse that rounding it down would clip the largest values. */
INLINE float round_factor(float x) {
    const uint16_t half = to_f16(x);
    return from_f16(half + (fabsf(x) < 0x1p-14f && fabsf(from_f16(half)) < fabsf(x)));
}

NOINLINE __attribute__((unused)) void fit_k_block(const float *values, ck_format format, k_fit *fit) {
    const int count = CK_TRAITS[format].sub_block_values, zero_point = CK_TRAITS[format].zero_point;
    const int n_sub_blocks = CK_MAX_BLOCK_VALUES / count;
    const float lowest = -zero_point, highest = (1 << CK_TRAITS[format].code_bits) - 1 - zero_point;
    float x[32][MAX_SUB_BLOCKS] = {0}, weights[32][MAX_SUB_BLOCKS];
    for (int j = 0; j < n_sub_blocks; j++)
        for (int i = 0; i < count; i++) x[i][j] = values[j * count + i];
    for (int j = 0; j < n_sub_blocks; j += LANES) {
        weigh_values(*x + j, count, *weights + j);
        const line free = fit_freely((sub_blocks){*x + j, *weights + j, count, lowest, highest});
        store(fit->scales + j, free.scale), store(fit->biases + j, free.bias);
    }
    fit->scale_factor = round_factor(find_extreme(fit->scales, n_sub_blocks) / (zero_point ? -128 : 63));
    fit->bias_factor = round_factor(fabsf(find_extreme(fit->biases, n_sub_blocks)) / 63);
    for (int j = 0; j < n_sub_blocks; j += LANES) {
        const sub_blocks s = {*x + j, *weights + j, count, lowest, highest};
        const line best = fit_multiples(s, fit, load(fit->scales + j), load(fit->biases + j));
        store(fit->scales + j, best.scale), store(fit->biases + j, best.bias);
    }
    for (int j = 0; j < n_sub_blocks; j++) {
        const vec per_unit = divide_or_zero(splat(1), splat(fit->scales[j] * fit->scale_factor));
        for (int i = j * count; i < (j + 1) * count; i += LANES) {
            const vec shifted = load(values + i) + fit->biases[j] * fit->bias_factor;
            const ivec codes = __builtin_convertvector(round_within(shifted * per_unit, lowest, highest), ivec);
            for (int lane = 0; lane < LANES; lane++) fit->codes[i + lane] = codes[lane] + zero_point;
        }
    }
}

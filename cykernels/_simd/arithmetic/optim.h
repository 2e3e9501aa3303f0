/* An optimiser's step on some rows of a table and of its state. ck_rule says what each rule is. */
#pragma once

#include "../formats/formats.h"
#include "../vec/shuffle.h"
#include "../vec/vec.h"
#include "conversions.h"
#include "embedding_bag.h"
#include "tables.h"

#define LARGEST_SQUARED ((real)(CK_BITS == 32 ? 0x1p63 : 0x1p511))

/* NaN stays. */
INLINE vec clip(vec x, real limit) { return minimum(splat(limit), maximum(splat(-limit), x)); }

/* What decays would else stick at a subnormal, which slows every later step. */
INLINE vec flush_below(vec x, real least) { return zero_where(less(magnitude(x), splat(least)), x); }

#if CK_BITS == 32
/* From a hash of each element's place. */
INLINE uvec random_bits(uint64_t seed, int64_t place) {
    uvec bits = (uvec)lane_numbers() + (ukey)(seed + place);
    bits = (bits ^ bits >> 16) * 0x9e3779b1u + (ukey)(seed >> 32);
    bits = (bits ^ bits >> 15) * 0x85ebca77u;
    return (bits ^ bits >> 13) * 0xc2b2ae3du;
}

/* One of the two values of a half type around w - down, with odds that make that the mean. */
INLINE vec subtract_stochastically(ck_format format, vec w, vec down, uvec random) {
    /* The subnormal float16s lie as far apart as the smallest normal ones. */
    const vec least_normal = splat(0x1p-14f);
    const ivec exponent = (ivec)w & 0x7f800000;
    const vec power = (vec)(format == CK_BF16 ? key_min(exponent, (ivec)splat(0x1p100f))
                            : key_min(key_max(exponent, (ivec)least_normal), (ivec)splat(0x1p16f)));
    /* Float32 would round the difference to nearest. So the high random bits first round `down` to a
     * multiple of 2**-21 * power, by adding it to 6 * power. Subtracting that is exact. */
    down = mul_add(to_floats((ivec)random) * 0x1p-53f, power, down);
    const vec x = mul_add(power, splat(6), w) - mul_add(power, splat(6), down);
    if (format == CK_BF16) return choose(is_number(x), (vec)(((uvec)x + (random & 0xffff)) & ~0xffff), x);
    const vec lift = choose(less(magnitude(x), least_normal), (vec)((ivec)least_normal | ((ivec)x & KEY_MIN)), splat(0));
    return choose(is_number(x), (vec)(((uvec)(x + lift) + (random & 0x1fff)) & ~0x1fff) - lift, x);
}
#endif

INLINE vec moving_average(real *averages, int64_t n, double beta, vec weighted) {
    const vec average = flush_below(mul_add(load_n(averages, n, 0), splat(beta), weighted), SMALLEST_NORMAL);
    store_n(averages, n, average);
    return average;
}

/* How far `n` elements move down, given their gradient. It also updates their state. */
INLINE vec descent(ck_rule_kind kind, const ck_rule *rule, real lr, vec g, int64_t place, int64_t n) {
    if (kind == CK_SGD) return zero_where(equal(splat(lr), splat(0)), g * lr); /* g may have overflowed. */
    g = clip(g, LARGEST_SQUARED);
    if (kind == CK_ROWWISE_ADAGRAD) return g * lr;
    real *squares = (real *)rule->squares + place;
    vec v;
    if (kind == CK_ADAGRAD) {
        store_n(squares, n, v = mul_add(g, g, load_n(squares, n, 0)));
    } else {
        v = moving_average(squares, n, rule->beta2, g * (real)(1 - rule->beta2) * g);
        g = moving_average((real *)rule->means + place, n, rule->beta1, g * (real)(1 - rule->beta1));
    }
    return g / (square_root(v) + (real)rule->eps) * lr;
}

/* Rowwise Adagrad is SGD at this rate. */
INLINE real rowwise_lr(const ck_rule *rule, const real *grad, int64_t width, int64_t row) {
    const real share = 1 / (real)width;
    vec mean = splat(0);
    EACH_VECTOR(i, n, width, {
        const vec g = clip(load_n(grad + i, n, 0), LARGEST_SQUARED);
        mean = mul_add(g * share, g, mean);
    });
    const real sum = ((real *)rule->squares)[row] += horizontal_sum(mean);
    const double lr = rule->lr / (sqrt(sum) + rule->eps);
    return lr > REAL_MAX ? REAL_MAX : lr; /* Or a gradient of 0 would give NaN. */
}

INLINE void store_difference(ck_format format, const ck_rule *rule, char *at, int64_t place, int64_t n,
                             vec w, vec down) {
#if CK_BITS == 32
    if (format != CK_F32)
        return store_as(format, at, n, subtract_stochastically(format, w, down, random_bits(rule->seed, place)), 0);
    if (rule->rounding != CK_F32) /* The row is a widened copy. */
        return store_n(at, n, subtract_stochastically(rule->rounding, w, down, random_bits(rule->seed, place)));
#endif
    store_n(at, n, w - down);
}

/* `place` counts the table's elements before `weights`. */
INLINE void step_run(ck_rule_kind kind, ck_format format, const ck_rule *rule, real lr,
                     const real *grad, char *weights, int64_t place, int64_t count) {
    EACH_VECTOR(i, n, count, {
        char *at = weights + bytes_of(format, i);
        vec down = descent(kind, rule, lr, load_n(grad + i, n, 0), place + i, n), w = load_as(format, at, n);
        if (rule->decay) w = flush_below(w, SMALLEST_NORMAL), down = mul_add(clip(w, REAL_MAX), splat(rule->decay), down);
        store_difference(format, rule, at, place + i, n, w, down);
    });
}

INLINE void prefetch_row(const void *data, int64_t offset, int64_t n_bytes) {
    prefetch_span(data, offset, least(n_bytes, PREFETCHED_BYTES));
    prefetch(data, offset + n_bytes - 1);
}

INLINE_UNLESS_GENERIC void step_rows(ck_rule_kind kind, ck_format format, const ck_rule rule, const ck_tile grads,
                      const ck_selection rows, const ck_rows table) {
    const int64_t width = grads.n_cols, row_bytes = bytes_of(format, width);
    const int64_t state_bytes = REAL_BYTES * (kind == CK_ROWWISE_ADAGRAD ? 1 : width);
    const int64_t ahead = rows_ahead(row_bytes * (kind == CK_ADAM ? 3 : kind == CK_ADAGRAD ? 2 : 1));
    const int adjoin = !rows.ids && kind != CK_ROWWISE_ADAGRAD && table.stride == row_bytes &&
                       grads.stride == width * REAL_BYTES;
    const int64_t n_joined = adjoin ? grads.n_rows : 1;
    for (int64_t r = 0; r < grads.n_rows; r += n_joined) {
        if (!table.in_cache && r + ahead < rows.count) {
            const int64_t next = ck_number_at(&rows, r + ahead);
            prefetch_row(table.data, next * table.stride, row_bytes);
            if (kind != CK_SGD) prefetch_row(rule.squares, next * state_bytes, state_bytes);
            if (kind == CK_ADAM) prefetch_row(rule.means, next * state_bytes, state_bytes);
        }
        const int64_t row = ck_number_at(&rows, r);
        const real *grad = (const real *)(grads.data + r * grads.stride);
        const real lr = kind == CK_ROWWISE_ADAGRAD ? rowwise_lr(&rule, grad, width, row) : rule.lr;
        step_run(kind, format, &rule, lr, grad, (char *)table.data + row * table.stride, row * width,
                 n_joined * width);
    }
}

/* Rows that fill less than a vector are gathered into runs. A masked load would also wait for the
 * cache line under its idle lanes. */
INLINE_UNLESS_GENERIC void step_narrow_rows(ck_rule_kind kind, const ck_rule *rule, const ck_tile grads,
                             const int64_t *rows, const ck_rows table) {
    enum { MAX_GATHERED = 16 * LANES };
    const int64_t row_bytes = grads.n_cols * REAL_BYTES, n_arrays = kind == CK_ADAM ? 3 : kind == CK_ADAGRAD ? 2 : 1;
    char *const arrays[3] = {(char *)table.data, rule->squares, rule->means};
    const int64_t strides[3] = {table.stride, row_bytes, row_bytes};
    _Alignas(CACHE_LINE) char runs[3][MAX_GATHERED * REAL_BYTES];
    ck_rule on_runs = *rule;
    on_runs.squares = runs[1], on_runs.means = runs[2];
    for (int64_t first = 0, count; first < grads.n_rows; first += count, rows += count) {
        count = least(grads.n_rows - first, MAX_GATHERED / grads.n_cols);
        for (int64_t r = 0; r < count; r++) UNROLLED for (int k = 0; k < n_arrays; k++)
            copy_short(runs[k] + r * row_bytes, arrays[k] + rows[r] * strides[k], row_bytes);
        step_run(kind, REAL_FORMAT, &on_runs, rule->lr, (const real *)(grads.data + first * row_bytes),
                 runs[0], 0, count * grads.n_cols);
        for (int64_t r = 0; r < count; r++) UNROLLED for (int k = 0; k < n_arrays; k++)
            copy_short(arrays[k] + rows[r] * strides[k], runs[k] + r * row_bytes, row_bytes);
    }
}

static void apply_rule(const ck_rule *rule, ck_tile grads, ck_selection rows, ck_rows table) {
    if (rule->kind == CK_ADD) return add_to_rows(grads, rule->scale, rows.ids + rows.first, table);
    if (grads.n_cols < LANES && rule->rounding == REAL_FORMAT && rows.ids) { /* Then `grads` is dense. */
#define STEP_NARROW_IF(kind_) \
    if (rule->kind == kind_) return step_narrow_rows(kind_, rule, grads, rows.ids + rows.first, table);
        STEP_NARROW_IF(CK_SGD) STEP_NARROW_IF(CK_ADAGRAD) STEP_NARROW_IF(CK_ADAM)
    }
#define STEP_IF(kind_, format_) \
    if (rule->kind == kind_ && table.format == format_) return step_rows(kind_, format_, *rule, grads, rows, table);
#define EACH_RULE(format) \
    STEP_IF(CK_SGD, format) STEP_IF(CK_ADAGRAD, format) STEP_IF(CK_ROWWISE_ADAGRAD, format) STEP_IF(CK_ADAM, format)
    EACH_RULE(REAL_FORMAT)
#if CK_BITS == 32
    EACH_RULE(CK_F16) EACH_RULE(CK_BF16)
#endif
}

/* Scores a few queries against rows as they are stored, at the speed of memory.
 *
 * Lanes run along a row. Every row gets the same operations in the same order, so equal rows get
 * equal scores.
 */
#pragma once

#include "../formats/formats.h"
#include "../formats/rows.h"
#include "../vec/shuffle.h"
#include "../vec/vec.h"

#define ROWS_AT_ONCE 4

/* A quantised row is loaded as 32-bit words, so a lane holds several codes. */
INLINE int values_per_lane(ck_format format) {
    return is_quantized(format) ? 4 * CK_TRAITS[format].block_values / CK_TRAITS[format].block_bytes : 1;
}

/* A code that is masked out of its word but not shifted down is too large by this factor. The
 * packed query makes up for that, which saves the shift. The top code needs only a shift. */
INLINE real place_value(ck_format format, int code) {
    const int per_lane = values_per_lane(format);
    return code == per_lane - 1 ? 1 : 1 << (32 / per_lane * code);
}
#define LARGEST_PLACE_VALUE 0x1p24f

INLINE vec unpack_code(ck_format format, vec words, int code) {
    const int bits = 32 / values_per_lane(format), shift = bits * code;
    const ukey ones = ((uint64_t)1 << bits) - 1;
    const uvec codes = shift + bits == 32 ? (uvec)words >> shift : (uvec)words & ones << shift;
    return __builtin_convertvector((ivec)codes, vec);
}

/* A packed query has its values in the order of the lanes, zeros up to a whole step, and then
 * a vector of partial sums. */
static int64_t packed_length(ck_format format, int64_t n_cols) {
    const int64_t step = values_per_lane(format) * LANES;
    return (n_cols + step - 1) / step * step + LANES;
}

static int suits_codes(const real *query, int64_t n_cols) {
    vec size = splat(0);
    EACH_VECTOR(i, n, n_cols, { size += magnitude(load_n(query + i, n, 0)); });
    return horizontal_sum(size) < FLT_MAX / LARGEST_PLACE_VALUE / 256;
}

static void pack_query(const real *query, int64_t n_cols, ck_format format, real *packed) {
    const int per_lane = values_per_lane(format);
    const int64_t padded = packed_length(format, n_cols) - LANES;
    memcpy(packed, query, n_cols * sizeof *query);
    memset(packed + n_cols, 0, (padded - n_cols) * sizeof *query);
    vec sum = splat(0);
    for (int64_t first = 0; is_quantized(format) && first < padded; first += per_lane * LANES) {
        vec x[8], split[8];
        for (int i = 0; i < per_lane; i++) x[i] = load(packed + first + i * LANES);
        for (int stride = 1; stride < per_lane; stride *= 2) {
            for (int i = 0; i < per_lane / 2; i++) {
                split[i] = even_lanes(x[2 * i], x[2 * i + 1]);
                split[per_lane / 2 + i] = odd_lanes(x[2 * i], x[2 * i + 1]);
            }
            for (int i = 0; i < per_lane; i++) x[i] = split[i];
        }
        for (int code = 0; code < per_lane; code++) {
            /* Scaling up, and back at the end, lets no small value underflow. */
            const real factor = LARGEST_PLACE_VALUE / place_value(format, code);
            sum += x[code];
            store(packed + first + code * LANES, x[code] * factor);
        }
    }
    store(packed + padded, sum);
}

/* Adds the products of one vector from each row. In the last, only `n_cols` columns count. */
INLINE void add_step(ck_format format, int queries, const real *x, int64_t x_step,
                     const char *const rows[ROWS_AT_ONCE], int64_t offset, int last, int64_t n_cols,
                     vec sums[2][ROWS_AT_ONCE]) {
    const int per_lane = values_per_lane(format), quantized = is_quantized(format);
    vec loaded[ROWS_AT_ONCE];
    UNROLLED for (int r = 0; r < ROWS_AT_ONCE; r++) {
        const char *p = rows[r] + offset;
        loaded[r] = in_register(quantized ? load(p) : load_as(format, p, LANES));
    }
    UNROLLED for (int code = 0; code < per_lane; code++) {
        UNROLLED for (int r = 0; r < ROWS_AT_ONCE; r++) {
            vec w = quantized ? unpack_code(format, loaded[r], code) : loaded[r];
            /* A stray code is finite, so the query's padding cancels it. */
            if (last && !quantized) w = choose(key_greater(splat_key(n_cols), lane_numbers()), w, splat(0));
            UNROLLED for (int q = 0; q < queries; q++) {
                /* A lone query's codes alternate between both sums, to hide the addition's latency. */
                vec *sum = &sums[queries == 1 ? code % 2 : q][r];
                *sum = mul_add(load(x + q * x_step + code * LANES), w, *sum);
            }
        }
    }
}

INLINE void prefetch_rows(const ck_rows *scattered, int64_t first, int64_t offset) {
    UNROLLED for (int r = 0; r < ROWS_AT_ONCE; r++) prefetch_far(scattered->addresses[first + r], offset);
}

/* Takes `queries` queries at a time, which is 1 or 2. The last pair may overlap the one before. */
INLINE void score_groups(ck_format format, int scattered, int queries,
                         int64_t n_queries, const real *packed, const ck_rows table, real *scores,
                         int64_t scores_step) {
    const int64_t step = values_per_lane(format) * LANES, step_bytes = bytes_of(format, step);
    const int64_t steps = table.n_cols / step, rest = table.n_cols % step;
    const int64_t row_bytes = bytes_of(format, table.n_cols);
    const int64_t x_step = (steps + (rest > 0)) * step + LANES;
    /* Where rows touch, all but the last few may end in a whole vector that reads into the next. */
    const int dense = !scattered && table.stride == row_bytes + CK_TRAITS[format].trailer_bytes;
    const int64_t safe_rows = dense && rest ? table.n_rows - 1 - VEC_BYTES / table.stride : 0;
    /* The rows in flight lie far apart, since memory delivers several streams faster than one. */
    const int64_t part = scattered ? 1 : (table.n_rows + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE;

    for (int64_t row = 0; row < (scattered ? table.n_rows : part); row += scattered ? ROWS_AT_ONCE : 1) {
        const char *rows[ROWS_AT_ONCE], *ends[ROWS_AT_ONCE];
        vec copies[ROWS_AT_ONCE];
        UNROLLED for (int r = 0; r < ROWS_AT_ONCE; r++) {
            const int64_t at = least(r * part + row, table.n_rows - 1);
            rows[r] = scattered ? table.addresses[at] : table.data + at * table.stride;
            ends[r] = rows[r] + steps * step_bytes;
        }
        if (rest && (ROWS_AT_ONCE - 1) * part + row >= safe_rows)
            UNROLLED for (int r = 0; r < ROWS_AT_ONCE; r++) {
                copies[r] = load_short(format, ends[r], rest);
                ends[r] = (const char *)&copies[r];
            }
        for (int64_t group = 0; group * queries < n_queries; group++) {
            const int64_t first = least(group * queries, n_queries - queries);
            const real *x = packed + first * x_step;
            const char *current = row_or_last(&table, group % ROWS_AT_ONCE * part + row);
            const int fetches = scattered && !table.in_cache && !group;
            vec sums[2][ROWS_AT_ONCE] = {0};
            if (fetches) {
                /* An early look at a row gets its page looked up. The loop leaves out its end. */
                prefetch_rows(&table, row + CK_ROWS_AHEAD - ROWS_AT_ONCE, 0);
                prefetch_rows(&table, row + 2 * ROWS_AT_ONCE, row_bytes - 1);
            }
            for (int64_t i = 0; i < steps; i++) {
                /* Later groups find the rows in cache, and would leave the memory idle. */
                if (!scattered && queries > 1) prefetch_far(current, table.stride + i * step_bytes);
                if (!scattered && queries == 1)
                    UNROLLED for (int r = 0; r < ROWS_AT_ONCE; r++) prefetch_near(rows[r], i * step_bytes + AHEAD_BYTES / 2);
                if (fetches && i * step_bytes % CACHE_LINE == 0)
                    prefetch_rows(&table, row + 2 * ROWS_AT_ONCE, i * step_bytes);
                add_step(format, queries, x + i * step, x_step, rows, i * step_bytes, 0, 0, sums);
            }
            if (rest) add_step(format, queries, x + steps * step, x_step, ends, 0, 1, rest, sums);
            UNROLLED for (int q = 0; q < queries; q++) {
                /* x.(code * scale + bias) = x.code * scale + sum(x) * bias */
                if (is_quantized(format))
                    UNROLLED for (int r = 0; r < ROWS_AT_ONCE; r++) {
                        vec scale, bias;
                        read_scale_and_bias(format, rows[r] + row_bytes, &scale, &bias);
                        const vec dot = queries == 1 ? sums[0][r] + sums[1][r] : sums[q][r];
                        sums[q][r] = mul_add(dot * (1 / LARGEST_PLACE_VALUE), scale,
                                             load(x + (q + 1) * x_step - LANES) * bias);
                    }
                real totals[ROWS_AT_ONCE], *dst = scores + (first + q) * scores_step;
                four_horizontal_sums(sums[q], totals);
                UNROLLED for (int r = 0; r < ROWS_AT_ONCE; r++)
                    dst[least(r * part + row, table.n_rows - 1)] = totals[r];
            }
        }
    }
}

/* Each variant is a function of its own. Inlined into one, GCC spills their sums. */
#define ROWS_VARIANT(name, format, scattered, queries, count)                                \
    NOINLINE void name(const real *x, int64_t n_queries, const ck_rows *table, real *scores, \
                       int64_t scores_step) {                                                \
        score_groups(format, scattered, queries, count, x, *table, scores, scores_step);     \
    }
#define ROWS_VARIANTS(format, kind, scattered)                 \
    ROWS_VARIANT(kind##_one_##format, format, scattered, 1, 1) \
    ROWS_VARIANT(kind##_pairs_##format, format, scattered, 2, n_queries)
#define ALL_ROWS_VARIANTS(format, name) ROWS_VARIANTS(format, strided, 0) ROWS_VARIANTS(format, scattered, 1)
FOR_TABLE_FORMATS(ALL_ROWS_VARIANTS)

static void score_rows(const real *packed, int64_t n_queries, const ck_rows *table, real *scores,
                       int64_t scores_step) {
#define VARIANT_OF(kind, format) (n_queries > 1 ? kind##_pairs_##format : kind##_one_##format)
#define SCORE_ROWS_IF(stored, name)                                                       \
    if (table->format == stored)                                                          \
        (table->addresses ? VARIANT_OF(scattered, stored) : VARIANT_OF(strided, stored))( \
            packed, n_queries, table, scores, scores_step);
    FOR_TABLE_FORMATS(SCORE_ROWS_IF)
}

/* Lengths and distances, from sums of squares.
 *
 * Squares overflow and underflow long before their root would. Such a sum is redone, one row at a
 * time, on values that are scaled by a power of two.
 */

#define LEAST_EXACT_SQUARES ((real)(CK_BITS == 32 ? 0x1p-100 : 0x1p-900))
#define SCALE_UP ((real)(CK_BITS == 32 ? 0x1p100 : 0x1p600))

/* The factor that brings the values of such sums into range, or 0 if they are. */
INLINE vec scales_for(vec squares) {
    const vec down = choose(equal(squares, splat(INFINITY)), splat(1 / SCALE_UP), splat(0));
    return choose(less(squares, splat(LEAST_EXACT_SQUARES)), splat(SCALE_UP), down);
}

static int invert_norms(real *values, int64_t count, real *scales) {
    unsigned redo = 0;
    EACH_VECTOR(i, n, count, {
        const vec squares = -load_n(values + i, n, -1), scale = scales_for(squares);
        store_n(values + i, n, 1 / square_root(squares));
        store_n(scales + i, n, scale);
        redo |= mask_bits(less(splat(0), scale));
    });
    return redo != 0;
}

/* Roots are slow, so the squares are compared first. Any that must be redone may pass. */
static int take_roots(real *scores, int64_t count, double bar, real *scales) {
    const real square = (real)bar * (real)bar;
    if (bar >= 0) return -1;
    const vec floor = -splat(!(square <= REAL_MAX / 2)      ? INFINITY
                             : square < LEAST_EXACT_SQUARES ? LEAST_EXACT_SQUARES
                                                            : square);
    vec largest[GROUP];
    IN_GROUP(k) largest[k] = splat(-INFINITY);
    EACH_GROUP(i, n, count,
               { IN_GROUP(k) largest[k] = maximum(load(scores + i + k * LANES), largest[k]); },
               { largest[0] = maximum(load_n(scores + i, n, -INFINITY), largest[0]); });
    if (all_lanes(less(group_max(largest), floor))) return -1;

    unsigned redo = 0;
    EACH_VECTOR(i, n, count, {
        const vec score = load_n(scores + i, n, -1);
        const mask too_far = less(score, floor);
        vec root = splat(INFINITY), scale = splat(0);
        if (!all_lanes(too_far)) {
            root = choose(too_far, root, square_root(-score));
            scale = zero_where(too_far, scales_for(-score));
        }
        store_n(scores + i, n, -root);
        store_n(scales + i, n, scale);
        redo |= mask_bits(less(splat(0), scale));
    });
    return redo != 0;
}

static void add_scaled_sums(const real *query, const real *row, int64_t count, int distance,
                            double scale, ck_scaled_sums *sums) {
    vec squares = splat(0), dot = splat(0);
    EACH_VECTOR(i, n, count, {
        const vec x = load_n(query + i, n, 0), w = load_n(row + i, n, 0);
        const vec v = (distance ? x - w : w) * (real)scale;
        squares = mul_add(v, v, squares), dot = mul_add(x, v, dot);
    });
    sums->squares += horizontal_sum(squares), sums->dot += horizontal_sum(dot);
}

static void normalize(const real *query, int64_t n_cols, real *unit) {
    ck_scaled_sums sums = {0, 0};
    add_scaled_sums(query, query, n_cols, 0, 1, &sums);
    real scale = scales_for(splat(sums.squares))[0];
    if (scale) sums.squares = 0, add_scaled_sums(query, query, n_cols, 0, scale, &sums);
    else scale = 1;
    const real factor = sums.squares ? 1 / sqrt(sums.squares) : 0;
    EACH_VECTOR(i, n, n_cols, { store_n(unit + i, n, load_n(query + i, n, 0) * scale * factor); });
}

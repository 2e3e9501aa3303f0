/* What becomes of one query's scores while they are still in cache. */

static void add(real *values, const real *addends, int64_t count) {
    EACH_VECTOR(i, n, count, {
        store_n(values + i, n, load_n(values + i, n, 0) + load_n(addends + i, n, 0));
    });
}

static void to_cosines(real *dots, const real *inverse_norms, int64_t count) {
    EACH_VECTOR(i, n, count, {
        vec cosine = load_n(dots + i, n, 0);
        if (inverse_norms) cosine *= load_n(inverse_norms + i, n, 0);
        store_n(dots + i, n, minimum(splat(1), maximum(splat(-1), cosine))); /* NaN stays. */
    });
}

/* Gaps are summed, and not the values, whose common offset would cancel. */
static void update_gaps(const real *values, const real *weights, int64_t count, double top,
                        ck_gaps *state) {
    if (top > state->top) {
        if (state->weight) state->gaps += (top - state->top) * state->weight;
        state->top = top;
    }
    const real from = state->top;
    vec gaps[GROUP] = {0}, totals[GROUP] = {0};
#define ADD_GAPS(k, at, n)                                             \
    {                                                                  \
        const vec weight = load_n(weights + at, n, 0);                 \
        gaps[k] += (from - load_n(values + at, n, from)) * weight;     \
        totals[k] += weight;                                           \
    }
    EACH_GROUP(i, n, count, { IN_GROUP(k) ADD_GAPS(k, i + k * LANES, LANES) }, ADD_GAPS(0, i, n));
    state->gaps += horizontal_sum(group_sum(gaps));
    state->weight += horizontal_sum(group_sum(totals));
}

static void update_logsumexp(const real *values, int64_t count, ck_logsumexp *state) {
    vec v[GROUP], sums[GROUP] = {0};
    IN_GROUP(k) v[k] = splat(-REAL_MAX); /* Values of -inf then add 0, not exp(-inf + inf). */
    EACH_GROUP(i, n, count, { IN_GROUP(k) v[k] = maximum(load(values + i + k * LANES), v[k]); },
               { v[0] = maximum(load_n(values + i, n, -INFINITY), v[0]); });
    if (mask_bits(less(splat(state->max), group_max(v))) || state->max == -INFINITY) {
        const double larger = horizontal_max(group_max(v));
        if (state->sum) state->sum *= exp(state->max - larger);
        state->max = larger;
    }
    const vec max = splat(state->max);
    EACH_GROUP(i, n, count, {
        IN_GROUP(k) v[k] = load(values + i + k * LANES) - max;
        exponentiate(v, GROUP);
        IN_GROUP(k) sums[k] += v[k];
    }, { sums[0] += exponential(load_n(values + i, n, -INFINITY) - max); });
    state->sum += horizontal_sum(group_sum(sums));
}

/* What becomes of one query's scores while they are still in cache. */

static void add(real *values, const real *addends, int64_t count) {
    EACH_VECTOR(i, n, count, {
        store_n(values + i, n, load_n(values + i, n, 0) + load_n(addends + i, n, 0));
    });
}

static void multiply(real *values, const real *factors, int64_t count) {
    EACH_VECTOR(i, n, count, {
        store_n(values + i, n, load_n(values + i, n, 0) * load_n(factors + i, n, 0));
    });
}

static double weighted_sum(const real *values, const real *weights, int64_t count) {
    vec sums[GROUP] = {0};
    EACH_GROUP(i, n, count, {
        IN_GROUP(k) sums[k] += load(values + i + k * LANES) * load(weights + i + k * LANES);
    }, { sums[0] += load_n(values + i, n, 0) * load_n(weights + i, n, 0); });
    return horizontal_sum(group_sum(sums));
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

/* What the output head does with scores and logits. */

/* From minus the sums of squares that `distance` gives. Where such a sum has overflowed or
 * underflowed, `scales` gets the factor with which to redo it, and elsewhere 0. */
/* Gives 1 / each root. Returns whether any must be redone. */
FUNCTION(int, invert_norms, real *values, int64_t count, real *scales)
/* Gives minus each root, or -inf for some that are not above `bar`, which is NaN for none. Returns
 * whether any must be redone or, if none is above it, -1. */
FUNCTION(int, take_roots, real *scores, int64_t count, double bar, real *scales)
/* For v = scale * row or, with `distance`, scale * (query - row): adds v.v and query.v. */
FUNCTION(void, add_scaled_sums, const real *query, const real *row, int64_t count, int distance,
         double scale, ck_scaled_sums *sums)
/* A query at length 1, or zeros. */
FUNCTION(void, normalize, const real *query, int64_t n_cols, real *unit)

/* Steps on one query's scores. */
FUNCTION(void, add, real *values, const real *addends, int64_t count)
/* dots * inverse_norms, or just dots if that is NULL, clipped to [-1, 1]. */
FUNCTION(void, to_cosines, real *dots, const real *inverse_norms, int64_t count)
/* No value exceeds `top`. */
FUNCTION(void, update_gaps, const real *values, const real *weights, int64_t count, double top,
         ck_gaps *state)
FUNCTION(void, update_logsumexp, const real *values, int64_t count, ck_logsumexp *state)
/* Offers the rows that `filter` allows, or all if it is NULL. Stops early once there are 2 * k
 * candidates, and returns how many scores it has dealt with. */
FUNCTION(int64_t, offer_scores, ck_candidates *best, const real *scores, int64_t count,
         ck_row_numbers rows, const ck_filter *filter)
/* For k = 1, offers each query only the best of its `count` scores, which are dot products or minus
 * squared distances. Returns a bit for each query that it has dealt with. It leaves those whose best
 * is not an ordinary number. */
FUNCTION(unsigned, offer_best, ck_candidates *best, const real *scores, int64_t n_queries,
         int64_t step, int64_t count, ck_row_numbers rows, int distance)
/* The score that a row must exceed to join, or NaN while even -inf may. */
FUNCTION(double, bar_of, const ck_candidates *best)
/* Lists the columns of a matrix whose bar is NaN, or below one of their scores. */
FUNCTION(int64_t, list_columns_above, const real *scores, int64_t n_rows, int64_t n_cols,
         int64_t step, const real *bars, int64_t *columns)
/* Lists the places of the scores that are `floor` or more. */
FUNCTION(int64_t, list_at_least, const real *scores, int64_t count, double floor, int64_t *places)
/* Raises the bar to just under that of `other`, whose rows are still to be offered. */
FUNCTION(void, raise_bar, ck_candidates *best, const ck_candidates *other)
/* Writes the candidates out, in `order` unless that is NULL. `rows` may be `order`. */
FUNCTION(void, read_candidates, const ck_candidates *best, const int64_t *order, real *scores,
         int64_t *rows)

/* Sampling from one row. With CK_SAMPLING_SLACK added to its length, `listed` and `ids` have
 * room for the row or CK_LIST_CAPACITY, and `work` for twice that. */
/* NaN if the row has one. */
FUNCTION(double, largest_logit, const real *logits, int64_t count)
FUNCTION(int64_t, find_first, const real *logits, int64_t count, double value)
/* Returns largest_logit(). If that is finite, lists the top k in order of id, among a few
 * other tokens that it sets to -inf, and changes `count` to the list's length. */
FUNCTION(double, list_top_k, const real *logits, int64_t *count, int64_t k, real *listed,
         int64_t *ids, real *work)
/* weights = exp((logits - max) / temperature). Returns their total. */
FUNCTION(double, weigh, const real *logits, int64_t count, double max, double temperature,
         real *weights)
/* These two set the weights of the tokens that they drop to 0. For top-p, 0 < p < 1. */
FUNCTION(void, keep_top_p, const real *logits, int64_t count, double max, double temperature,
         double p, double total, real *weights, real *work)
FUNCTION(void, keep_min_p, real *weights, int64_t count, double p)
/* The first place whose running sum exceeds u times the total. */
FUNCTION(int64_t, draw, const real *weights, int64_t count, double u)
/* All the steps, for many rows. Row r has options[r * options_step], uniform[r * step]
 * and ids[r * step]. `work` has room for 3 * lanes rows, each rounded up to 4. */
FUNCTION(void, sample_short_rows, const ck_rows *logits, const ck_sampling *options,
         int64_t options_step, const double *uniform, int64_t *ids, int64_t step, real *work)

/* The functions that compute.
 *
 * `maxima`, `sums`, `factors` and `logs` hold a value for each row of a tile. `ahead` is the next
 * tile's place in the input, which the function prefetches while it computes.
 */

/* Conversions from and to the stored formats. */
FUNCTION(void, widen, const char *src, ck_format format, int64_t count, real *dst)
FUNCTION(void, narrow, const real *src, int64_t count, ck_format format, char *dst, int stream)
FUNCTION(void, pack, ck_strided src, const ck_dtype *dtype, ck_tile dst)
FUNCTION(void, unpack, ck_tile src, ck_strided dst, const ck_dtype *dtype, int stream)

/* Reductions along the rows. */
FUNCTION(void, row_max, ck_tile x, real *maxima)
FUNCTION(void, row_sum, ck_tile x, real *sums)
FUNCTION(void, row_dot, ck_tile a, ck_tile b, real *sums)
/* Stores exp(z - maxima) in `exps`, and sums it. */
FUNCTION(void, row_exp_sum, ck_tile z, const real *maxima, ck_tile exps, ck_strided ahead,
         real *sums)
/* The same, but the maximum's own 1 stays out of the sum, so that log1p can give a small
 * logarithm accurately. If `exps` has no data, nothing is stored. */
FUNCTION(void, row_exp_sum_minus_one, ck_tile z, const real *maxima, ck_tile exps, ck_strided ahead,
         real *sums)
/* From the maxima and sums of a row's chunks, finds the whole row's. `weights` receives
 * exp(the chunk's maximum - the row's). The second overwrites `chunk_maxima`. */
FUNCTION(void, merge_exp_sums, ck_tile chunk_maxima, ck_tile chunk_sums, ck_tile weights,
         real *maxima, real *sums)
FUNCTION(void, merge_exp_sums_minus_one, ck_tile chunk_maxima, ck_tile chunk_sums, ck_tile weights,
         real *maxima, real *sums)
/* Sums y * grad where y is not 0. */
FUNCTION(void, row_dot_nonzero, ck_tile y, ck_tile grad, real *sums)
/* Sums grad where y is not -inf. */
FUNCTION(void, row_sum_unmasked, ck_tile y, ck_tile grad, real *sums)

/* Steps with one value for each row. */
FUNCTION(void, reciprocal, const real *sums, int64_t count, double of_zero, real *factors)
/* result = maxima + log1p(sums) */
FUNCTION(void, add_log1p, const real *maxima, const real *sums, int64_t count, real *result)
/* logs = log1p(sums), so that (z - maxima) - logs is log_softmax. An infinite maximum makes
 * that NaN, except that with `masked` a row of nothing but -inf stays -inf. */
FUNCTION(void, log_normalizers, real *maxima, const real *sums, int64_t count, int masked,
         real *logs)

/* Steps on each element. `out` may be an input. */
FUNCTION(void, clip_scale_mask, ck_tile x, const ck_masking *masking, ck_tile out)
/* Returns whether `x` has subnormals. If so, it becomes `normal`, which has none and may be `x`,
 * plus `magnified` / CK_MAGNIFICATION. */
FUNCTION(int, split_subnormals, ck_tile x, ck_tile normal, ck_tile magnified)
/* exps * factors, for exps >= 0. A product that would be subnormal is 0. */
FUNCTION(void, row_scale, ck_tile exps, const real *factors, ck_tile out)
/* (z - maxima) - logs */
FUNCTION(void, row_shift, ck_tile z, const real *maxima, const real *logs, ck_tile out)
/* `value`, but NaN in the rows whose factor is NaN. */
FUNCTION(void, row_fill, double value, const real *factors, ck_tile out)
/* a * a_factors - b * b_factors. A product that would be subnormal may count as 0. */
FUNCTION(void, row_scaled_difference, ck_tile a, const real *a_factors, ck_tile b,
         const real *b_factors, ck_tile out)
/* y * (grad - sums) * scale, but 0 where y is 0. */
FUNCTION(void, row_softmax_grad, ck_tile y, ck_tile grad, const real *sums, double scale,
         ck_tile out)
/* (grad - exp(y) * sums) * scale, but 0 where y is -inf. */
FUNCTION(void, row_log_softmax_grad, ck_tile y, ck_tile grad, const real *sums, double scale,
         ck_tile out)

/* The small steps of a transformer's layer. `out` may be `x`. Only `activate` takes column-major tiles. */
FUNCTION(void, activate, ck_activation kind, ck_tile x, ck_tile out)
/* layer_norm if it `centres`, and else rms_norm. `weight` and `bias` may be NULL. */
FUNCTION(void, normalize, ck_tile x, int centres, const real *weight, const real *bias, double eps,
         ck_tile out)
/* Of the angles position * frequencies. */
FUNCTION(void, find_rotation, double position, const double *frequencies, int64_t n_pairs,
         real *cosines, real *sines)
/* Row r's cosines start at rotations[r * step], and its sines follow them. */
FUNCTION(void, rotate, ck_tile x, const real *rotations, int64_t step, int64_t n_pairs,
         int interleaved, ck_strided ahead, ck_strided out_ahead, ck_tile out)

/* Rows of a table, which has the working type or, for float, a fused format.
 * Each bag gives a row of `out`. `weights` has a value for each id, `divisors` one for each
 * bag, and either may be NULL. Both return whether an id was out of range. */
FUNCTION(int, bag_sum, ck_rows table, ck_bags bags, const real *weights, const real *divisors,
         ck_tile out)
FUNCTION(int, bag_max, ck_rows table, ck_bags bags, ck_tile out)
/* Fills `dst` with the columns from `col` on, of the rows `ids` or, without those, of the first
 * ones. The id `*padding`, if there is one, gives zeros. Returns whether an id was out of range. */
FUNCTION(int, decode_rows, const ck_table *table, const int64_t *ids, const int64_t *padding,
         int64_t col, ck_tile dst)
/* Quantises one row of floats. Returns whether the format cannot hold it. */
FUNCTION(int, encode_row, const real *row, int64_t width, ck_format format, char *dst)
/* table[rows[i]] += scale * x[i], for a table of the working type or of float. */
FUNCTION(void, add_to_rows, ck_tile x, double scale, const int64_t *rows, ck_rows table)
/* Changes the `rows` that have these gradients, and prefetches among the rest of them. CK_ADD
 * takes the tables that add_to_rows() does. The others take the working type or, for float, a half. */
FUNCTION(void, apply_rule, const ck_rule *rule, ck_tile grads, ck_selection rows, ck_rows table)

/* Selection. Arrays of keys and indices have room for a vector more than they hold. */
FUNCTION(void, row_max_keys, ck_tile x, ck_ordering ordering, key *keys)
/* Lists some keys, among them the k largest, with their indices, and returns their number.
 * `spare` has room for `count` keys. */
FUNCTION(int64_t, list_contenders, const char *values, int64_t count, ck_ordering ordering,
         int64_t k, key *keys, int64_t *indices, key *spare)
/* Lists the keys that are `threshold` or more, with their indices, and returns their number. */
FUNCTION(int64_t, keys_at_least, const char *values, int64_t count, ck_ordering ordering,
         int64_t threshold, int64_t first_index, key *keys, int64_t *indices)
/* Keeps the k largest keys, in their order and with ties to the first. Returns the least. */
FUNCTION(int64_t, keep_largest, key *keys, int64_t *indices, int64_t count, int64_t k)
/* Writes the positions of up to CK_MAX_RANKED keys, largest first and ties in order. Returns 0
 * if it gave up, which it does if many keys differ only in their last bits. */
FUNCTION(int, rank_keys, const key *keys, int64_t count, int64_t *order, key *spare)
/* For a column-major tile and k <= CK_INSERTION_MAX_K: indices[j * x.n_rows + r] becomes the
 * column of row r's j-th largest key. */
FUNCTION(void, row_top_k_by_insertion, ck_tile x, ck_ordering ordering, int64_t k, key *indices)

/* The functions that compute. api.h includes this once for float and once for double.
 *
 * `maxima`, `sums`, `factors` and `logs` hold a value for each row of a tile. `ahead` is the next
 * tile's place in the input, which the function prefetches while it computes.
 */
typedef struct {
    int lanes; /* Of a vector. */

    /* Conversions from and to the stored formats. */
    void (*widen)(const char *src, ck_format format, int64_t count, ck_real *dst);
    void (*narrow)(const ck_real *src, int64_t count, ck_format format, char *dst, int stream);
    void (*pack)(ck_strided src, const ck_dtype *dtype, ck_tile dst);
    void (*unpack)(ck_tile src, ck_strided dst, const ck_dtype *dtype, int stream);
    /* Quantises one row of floats. Returns whether the format cannot hold it. NULL for double. */
    int (*quantize)(const ck_real *row, int64_t width, ck_format format, char *dst);

    /* Reductions along the rows. */
    void (*row_max)(ck_tile x, ck_real *maxima);
    void (*row_sum)(ck_tile x, ck_real *sums);
    void (*row_dot)(ck_tile a, ck_tile b, ck_real *sums);
    /* Stores exp(z - maxima) in `exps`, and sums it. */
    void (*row_exp_sum)(ck_tile z, const ck_real *maxima, ck_tile exps, ck_strided ahead,
                        ck_real *sums);
    /* The same, but the maximum's own 1 stays out of the sum, so that log1p can give a small
     * logarithm accurately. If `exps` has no data, nothing is stored. */
    void (*row_exp_sum_minus_one)(ck_tile z, const ck_real *maxima, ck_tile exps, ck_strided ahead,
                                  ck_real *sums);
    /* From the maxima and sums of a row's chunks, finds the whole row's. `weights` receives
     * exp(the chunk's maximum - the row's). The second overwrites `chunk_maxima`. */
    void (*merge_exp_sums)(ck_tile chunk_maxima, ck_tile chunk_sums, ck_tile weights,
                           ck_real *maxima, ck_real *sums);
    void (*merge_exp_sums_minus_one)(ck_tile chunk_maxima, ck_tile chunk_sums, ck_tile weights,
                                     ck_real *maxima, ck_real *sums);
    /* Sums y * grad where y is not 0. */
    void (*row_dot_nonzero)(ck_tile y, ck_tile grad, ck_real *sums);
    /* Sums grad where y is not -inf. */
    void (*row_sum_unmasked)(ck_tile y, ck_tile grad, ck_real *sums);

    /* Steps with one value for each row. */
    void (*reciprocal)(const ck_real *sums, int64_t count, ck_real of_zero, ck_real *factors);
    /* result = maxima + log1p(sums) */
    void (*add_log1p)(const ck_real *maxima, const ck_real *sums, int64_t count, ck_real *result);
    /* logs = log1p(sums), so that (z - maxima) - logs is log_softmax. An infinite maximum makes
     * that NaN, except that with `masked` a row of nothing but -inf stays -inf. */
    void (*log_normalizers)(ck_real *maxima, const ck_real *sums, int64_t count, int masked,
                            ck_real *logs);

    /* Steps on each element. `out` may be an input. */
    void (*clip_scale_mask)(ck_tile x, const ck_masking *masking, ck_tile out);
    /* Returns whether `x` has subnormals. If so, it becomes `normal`, which has none and may be `x`,
     * plus `magnified` / CK_MAGNIFICATION. */
    int (*split_subnormals)(ck_tile x, ck_tile normal, ck_tile magnified);
    /* exps * factors, for exps >= 0. A product that would be subnormal is 0. For float, a
     * row-major `out` may also have a half format. */
    void (*row_scale)(ck_tile exps, const ck_real *factors, ck_tile out);
    /* (z - maxima) - logs */
    void (*row_shift)(ck_tile z, const ck_real *maxima, const ck_real *logs, ck_tile out);
    /* `value`, but NaN in the rows whose factor is NaN. */
    void (*row_fill)(ck_real value, const ck_real *factors, ck_tile out);
    /* a * a_factors - b * b_factors. A product that would be subnormal may count as 0. */
    void (*row_scaled_difference)(ck_tile a, const ck_real *a_factors, ck_tile b,
                                  const ck_real *b_factors, ck_tile out);
    /* y * (grad - sums) * scale, but 0 where y is 0. */
    void (*row_softmax_grad)(ck_tile y, ck_tile grad, const ck_real *sums, ck_real scale, ck_tile out);
    /* (grad - exp(y) * sums) * scale, but 0 where y is -inf. */
    void (*row_log_softmax_grad)(ck_tile y, ck_tile grad, const ck_real *sums, ck_real scale,
                             ck_tile out);

    /* Rows of a table, which has the working type or, for float, a half or quantised format.
     * Each bag gives a row of `out`. `weights` has a value for each id, `divisors` one for each
     * bag, and either may be NULL. Both return whether an id was out of range. */
    int (*bag_sum)(ck_table table, ck_bags bags, const ck_real *weights, const ck_real *divisors,
                   ck_tile out);
    int (*bag_max)(ck_table table, ck_bags bags, ck_tile out);
    /* table[rows[i]] += scale * x[i], for a table of the working type. */
    void (*add_to_rows)(ck_tile x, ck_real scale, const int64_t *rows, char *table, int64_t stride);

    /* Selection. Arrays of keys and indices have room for a vector more than they hold. */
    void (*row_max_keys)(ck_tile x, ck_ordering ordering, ck_key *keys);
    /* Lists some keys, among them the k largest, with their indices, and returns their number.
     * `spare` has room for `count` keys. */
    int64_t (*list_candidates)(const char *values, int64_t count, ck_ordering ordering, int64_t k,
                               ck_key *keys, int64_t *indices, ck_key *spare);
    /* Lists the keys that are `floor` or more, with their indices, and returns their number. */
    int64_t (*keys_at_least)(const char *values, int64_t count, ck_ordering ordering, ck_key floor,
                             int64_t first_index, ck_key *keys, int64_t *indices);
    /* Keeps the k largest keys, in their order and with ties to the first. Returns the least. */
    ck_key (*keep_largest)(ck_key *keys, int64_t *indices, int64_t count, int64_t k);
    /* Writes the positions of up to CK_MAX_RANKED keys, largest first and ties in order. Returns 0
     * if it gave up, which it does if many keys differ only in their last bits. */
    int (*rank_keys)(const ck_key *keys, int64_t count, int64_t *order, ck_key *spare);
    /* For a column-major tile and k <= CK_INSERTION_MAX_K: indices[j * x.n_rows + r] becomes the
     * column of row r's j-th largest key. */
    void (*row_top_k_by_insertion)(ck_tile x, ck_ordering ordering, int64_t k, ck_key *indices);
} ck_arithmetic;

#define CK_INSERTION_MAX_K 16
#define CK_MAGNIFICATION 0x1p64
#define CK_MAX_RANKED 4096

#undef ck_real
#undef ck_key
#undef ck_arithmetic

/* The functions of the output head. api.h includes this once for float and once for double.
 *
 * A score is a dot product or, with `distance`, minus a squared distance, so larger is always
 * better. Query q's score for row r goes to scores[q * scores_step + r].
 */
#ifndef CK_SORTED_CANDIDATES
#define CK_SORTED_CANDIDATES 16 /* Up to this k, candidates are kept in order. */
#define CK_CANDIDATES_SLACK 80  /* Room beyond 2 * k: four vectors of offers, and one for a cut. */
#define CK_SAMPLING_SLACK 128
#define CK_LIST_CAPACITY(k) (8 * (k) + 1024) /* The most tokens that list_top_k() lists. */
#define CK_BAD_LOGIT (-1) /* In place of an id: the row has NaN or +inf. */
#define CK_NOTHING_TO_DRAW (-2)

/* A block of contiguous rows, of the working type or, for float, a half or quantised format. */
typedef struct {
    const char *data;
    int64_t n_rows, n_cols, stride;
    ck_format format;
} ck_rows;

/* One query's best rows so far. A row must have a key above `bar`, which only rises, to join. */
typedef struct {
    void *keys;
    int64_t *rows;
    int64_t k, count, bar, n_inserted;
} ck_candidates;

/* log(sum) + max is the logsumexp of the values so far. It starts as {-inf, 0}. */
typedef struct {
    double max, sum;
} ck_logsumexp;

/* `gaps` is the sum of weight * (top - value) over the values so far, and `weight` that of their
 * weights. It starts as {-inf, 0, 0}. */
typedef struct {
    double top, gaps, weight;
} ck_gaps;

typedef struct {
    double squares, dot;
} ck_scaled_sums;

typedef struct {
    double temperature, top_k, top_p, min_p;
} ck_sampling;
#endif

typedef struct {
    int64_t lanes, panel_rows;

    /* Few queries. Each is first arranged for the table's format, which fails (0) if it is so
     * large that a product with codes could overflow. */
    int64_t (*arranged_length)(ck_format format, int64_t n_cols);
    int (*arrange_query)(const ck_real *query, int64_t n_cols, ck_format format, int distance,
                         ck_real *arranged);
    void (*score_rows)(const ck_real *arranged, int64_t n_queries, const ck_rows *table,
                       int distance, ck_real *scores, int64_t scores_step);

    /* Many queries. `panels` has room for the rows, rounded up to a multiple of `panel_rows`.
     * While it computes, score_panels prefetches `ahead_bytes` from the address `ahead`. */
    void (*pack_panels)(const ck_rows *table, ck_real *panels);
    void (*pack_columns)(const char *data, int64_t n_rows, int64_t n_cols, int64_t col_stride,
                         ck_real *panels); /* For a column-major block of the working type. */
    void (*score_panels)(const ck_rows *queries, const ck_real *panels, int64_t n_rows,
                         int distance, uintptr_t ahead, int64_t ahead_bytes, ck_real *scores,
                         int64_t scores_step);

    /* From minus the sums of squares that `distance` gives. Where such a sum has overflowed or
     * underflowed, `scales` gets the factor with which to redo it, and elsewhere 0. */
    /* Gives 1 / each root. Returns whether any must be redone. */
    int (*invert_norms)(ck_real *values, int64_t count, ck_real *scales);
    /* Gives minus each root, or -inf for some that cannot join `best`. Returns whether any must be
     * redone or, if none can join, -1. */
    int (*take_roots)(ck_real *scores, int64_t count, const ck_candidates *best, ck_real *scales);
    /* For v = scale * row or, with `distance`, scale * (query - row): adds v.v and query.v. */
    void (*add_scaled_sums)(const ck_real *query, const ck_rows *row, int distance, double scale,
                            ck_scaled_sums *sums);
    /* A query at length 1, or zeros. */
    void (*normalize)(const ck_real *query, int64_t n_cols, ck_real *unit);

    /* Steps on one query's scores. */
    void (*add)(ck_real *values, const ck_real *addends, int64_t count);
    /* dots * inverse_norms, clipped to [-1, 1]. */
    void (*to_cosines)(ck_real *dots, const ck_real *inverse_norms, int64_t count);
    /* No value exceeds `top`. */
    void (*update_gaps)(const ck_real *values, const ck_real *weights, int64_t count, double top,
                        ck_gaps *state);
    void (*update_logsumexp)(const ck_real *values, int64_t count, ck_logsumexp *state);
    /* Offers rows from `first_row` on, except where `allowed` has a zero. Stops early once there
     * are 2 * k candidates, and returns how many scores it has dealt with. */
    int64_t (*offer_scores)(ck_candidates *best, const ck_real *scores, int64_t count,
                            int64_t first_row, const char *allowed, int64_t allowed_stride);
    /* Raises the bar to just under that of `other`, whose rows are still to be offered. */
    void (*raise_bar)(ck_candidates *best, const ck_candidates *other);
    /* Writes the candidates out, in `order` unless that is NULL. `rows` may be `order`. */
    void (*read_candidates)(const ck_candidates *best, const int64_t *order, ck_real *scores,
                            int64_t *rows);

    /* Sampling from one row. With CK_SAMPLING_SLACK added to its length, `listed` and `ids` have
     * room for the row or CK_LIST_CAPACITY, and `work` for twice that. */
    /* NaN if the row has one. */
    ck_real (*largest_logit)(const ck_real *logits, int64_t count);
    int64_t (*find_first)(const ck_real *logits, int64_t count, ck_real value);
    /* Returns largest_logit(). If that is finite, lists the top k in order of id, among a few
     * other tokens that it sets to -inf, and changes `count` to the list's length. */
    ck_real (*list_top_k)(const ck_real *logits, int64_t *count, int64_t k, ck_real *listed,
                          int64_t *ids, ck_real *work);
    /* weights = exp((logits - max) / temperature). Returns their total. */
    double (*weigh)(const ck_real *logits, int64_t count, ck_real max, double temperature,
                    ck_real *weights);
    /* These two set the weights of the tokens that they drop to 0. For top-p, 0 < p < 1. */
    void (*keep_top_p)(const ck_real *logits, int64_t count, ck_real max, double temperature,
                       double p, double total, ck_real *weights, ck_real *work);
    void (*keep_min_p)(ck_real *weights, int64_t count, double p);
    /* The first place whose running sum exceeds u times the total. */
    int64_t (*draw)(const ck_real *weights, int64_t count, double u);
    /* All the steps, for many rows. Row r has options[r * options_step], uniform[r * step]
     * and ids[r * step]. `work` has room for 3 * lanes rows, each rounded up to 4. */
    void (*sample_short_rows)(const ck_rows *logits, const ck_sampling *options,
                              int64_t options_step, const double *uniform, int64_t *ids,
                              int64_t step, ck_real *work);
} ck_head;

#undef ck_head

/* Dot products of queries with a table's rows. Query q's score for row r goes to
 * scores[q * scores_step + r]. */

/* Few queries. Each is first packed for the table's format. For a quantised one it must suit the codes,
 * that is, not be so large that a product with them could overflow. */
FUNCTION(int, suits_codes, const real *query, int64_t n_cols)
FUNCTION(int64_t, packed_length, ck_format format, int64_t n_cols)
FUNCTION(void, pack_query, const real *query, int64_t n_cols, ck_format format, real *packed)
FUNCTION(void, score_rows, const real *packed, int64_t n_queries, const ck_rows *table,
         real *scores, int64_t scores_step)

/* Each query with its own `length` rows, from `ids`, of a table that is not quantised. The scores
 * follow each other as the ids do. It prefetches among the first `n_known` of those. */
FUNCTION(void, score_lists, const ck_rows *queries, const int64_t *ids, int64_t length,
         int64_t n_known, const ck_rows *table, real *scores)

/* Many queries. `panels` has room for the rows, rounded up to a multiple of `panel_rows`.
 * While it computes, score_panels prefetches `ahead_bytes` from the address `ahead`. */
FUNCTION(void, pack_panels, const ck_rows *table, real *panels)
FUNCTION(void, pack_columns, const char *data, int64_t n_rows, int64_t n_cols, int64_t col_stride,
         real *panels) /* For a column-major block of the working type. */
FUNCTION(void, score_panels, const ck_rows *queries, const real *panels, int64_t n_rows,
         uintptr_t ahead, int64_t ahead_bytes, real *scores, int64_t scores_step)

/* A few dozen queries, against a table of the working type. `panels` has room for the queries and
 * `spare` for their scores, both with their number rounded up to whole vectors. */
FUNCTION(void, pack_query_panels, ck_tile queries, double scale, real *panels)
FUNCTION(void, score_query_panels, const real *panels, const ck_rows *table, real *spare, ck_tile scores)

/* c = a @ b or, if it `adds`, c += a @ b. Only `a` may be column-major, and `b` has at most 512
 * rows. `panels` has CK_PANELS_BYTES. It prefetches as score_panels does. */
FUNCTION(void, multiply, ck_tile a, ck_tile b, ck_tile c, int adds, uintptr_t ahead,
         int64_t ahead_bytes, real *panels)

/* Attention: start with a block of queries, attend to each block of keys, and finish. All tiles are
 * row-major. `masking` has no clip, and its mask and n_visible have a row for every query. */
FUNCTION(void, start_attention, ck_attention *state, ck_tile queries, double scale)
FUNCTION(void, attend, const ck_attention *state, ck_tile keys, ck_tile values, const ck_masking *masking)
/* A query that kept no key gets 0 * without_keys. */
FUNCTION(void, finish_attention, const ck_attention *state, double without_keys, ck_tile out)
/* Cuts the keys that every query drops off both ends of the mask, and returns how many went from its
 * start. If the rest changes no score, its data becomes NULL. */
FUNCTION(int64_t, trim_mask, ck_masking *masking)

/* Products of queries with rows in a block format, which are read as they are stored.
 *
 * Scores are laid out as in products/api.h. A call takes up to CK_MAX_TILE_QUERIES queries. `work` is
 * aligned to a vector, and has CK_UNPACKED_BYTES.
 */

/* The queries are floats, which lie `queries_step` apart. */
FUNCTION(void, score_blocks, const float *queries, int64_t queries_step, int64_t n_queries,
         const ck_rows *table, int distance, char *work, float *scores, int64_t scores_step)

/* How many floats a query takes once it is rounded to 16-bit integers. Rounding fails (0) if the query
 * is not finite, or if a sub-block's scale would be too large or too small for float32. */
FUNCTION(int64_t, rounded_length, ck_format format, int64_t n_cols)
FUNCTION(int, round_query, const float *query, int64_t n_cols, ck_format format, float *rounded)
FUNCTION(void, score_rounded, const float *rounded, int64_t n_queries, const ck_rows *table, char *work,
         float *scores, int64_t scores_step)

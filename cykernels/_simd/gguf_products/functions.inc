/* Products of queries with rows in a block format, which are read as they are stored.
 *
 * Scores are laid out as in products/functions.inc. A call takes up to CK_QUERY_GROUP queries. `work` is
 * aligned to a vector, and has CK_UNPACKED_BYTES.
 */

/* The queries are floats, which lie `queries_step` apart. */
FUNCTION(void, score_gguf, const float *queries, int64_t queries_step, int64_t n_queries,
         const ck_rows *table, char *work, float *scores, int64_t scores_step)

/* How many floats a query takes once it is quantised to 16-bit integers. Quantising fails (0) if the query
 * is not finite, or if a sub-block's scale would be too large or too small for float32. */
FUNCTION(int64_t, quantized_length, ck_format format, int64_t n_cols)
FUNCTION(int, quantize_query, const float *query, int64_t n_cols, ck_format format, float *quantized)
FUNCTION(void, score_quantized, const float *quantized, int64_t n_queries, const ck_rows *table, char *work,
         float *scores, int64_t scores_step)

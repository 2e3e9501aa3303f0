/* Products of queries with rows in a block format, which are read as they are stored.
 *
 * Scores are laid out as in products/functions.inc. A call takes up to CK_QUERY_GROUP queries. `work` is
 * aligned to a vector, and has CK_UNPACKED_BYTES.
 */

/* The queries are floats, which lie `queries_step` apart. */
FUNCTION(void, score_gguf, const float *queries, int64_t queries_step, int64_t n_queries,
         const ck_rows *table, char *work, float *scores, int64_t scores_step)

/* How many floats a query takes once it is quantised to integers of 8 or 16 bits. Quantising fails (0) if the
 * query is not finite, or if a sub-block's scale would be too large or too small for float32. */
FUNCTION(int64_t, quantized_length, ck_format format, int64_t n_cols, int bits)
FUNCTION(int, quantize_query, const float *query, int64_t n_cols, ck_format format, int bits, float *quantized)
FUNCTION(void, score_quantized, const float *quantized, int64_t n_queries, int bits, const ck_rows *table,
         char *work, float *scores, int64_t scores_step)

/* For several groups, the rows are unpacked once. `panels` has room for them, with their number rounded up
 * to CK_MAX_PANEL_ROWS. While it computes, score_unpacked prefetches `ahead_bytes` from the address `ahead`. */
FUNCTION(int64_t, unpacked_row_bytes, ck_format format, int64_t n_cols)
FUNCTION(void, unpack_panels, const ck_rows *table, char *panels)
FUNCTION(void, score_unpacked, const float *quantized, int64_t n_queries, int bits, const ck_rows *table,
         const char *panels, uintptr_t ahead, int64_t ahead_bytes, float *scores, int64_t scores_step)

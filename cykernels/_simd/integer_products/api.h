/* Products of a table in a block format with queries that are rounded to 16-bit integers. */

/* How many floats a rounded query takes. Rounding fails (0) for a query that is not finite, or has a
 * sub-block whose scale would be too large or too small for float32. */
FUNCTION(int64_t, rounded_length, ck_format format, int64_t n_cols)
FUNCTION(int, round_query, const float *query, int64_t n_cols, ck_format format, float *rounded)

/* For up to CK_MAX_ROUNDED_QUERIES. `work` is aligned to a vector, and has CK_UNPACKED_BYTES. */
FUNCTION(void, score_rounded, const float *rounded, int64_t n_queries, const ck_rows *table, char *work,
         float *scores, int64_t scores_step)

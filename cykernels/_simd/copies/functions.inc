/* The functions on plain bytes. */

FUNCTION(void, copy, ck_strided dst, ck_strided src, int64_t n_rows, int64_t n_cols,
         int64_t itemsize, int stream)
FUNCTION(void, zero, char *dst, int64_t n_bytes, int stream)
FUNCTION(void, swap_bytes, char *data, int64_t count, int64_t itemsize)
/* Copies the rows of the first `count` ids, and prefetches those of the first `n_known`. The
 * id `*padding`, if there is one, gives zeros. Returns whether an id was out of range. */
FUNCTION(int, gather_rows, ck_rows table, int64_t row_bytes, const int64_t *ids, int64_t count,
         int64_t n_known, const int64_t *padding, ck_strided dst, int stream)
/* Lists the places of the bytes that are not 0, each plus `first`, and returns their number. It may
 * write four more. */
FUNCTION(int64_t, list_nonzero, const char *bytes, int64_t count, int64_t first, int64_t *places)

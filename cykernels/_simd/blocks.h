/* A tile as it lies in memory. The rows of a column-major tile are the columns of its block, so
 * each of them gets one lane of a vector. */
typedef struct {
    char *data;
    int64_t stride, rows, cols;
} block;

INLINE block as_block(ck_tile x) {
    return x.column_major ? (block){x.data, x.stride, x.n_cols, x.n_rows}
                          : (block){x.data, x.stride, x.n_rows, x.n_cols};
}

INLINE char *place(const block *a, int64_t row, int64_t col) {
    return a->data + row * a->stride + col * REAL_BYTES;
}

/* Shorter rows are reduced several at a time: measured on softmax of n x 5 to n x 257. */
#define SHORT_ROW (14 * LANES)

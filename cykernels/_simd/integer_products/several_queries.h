/* Scores several rounded queries. A tile of the table is unpacked into L1 once for all of them. */

enum { TILE_VECTORS = 2, TILE_ROWS = TILE_VECTORS * LANES, TILE_COLS = CK_MAX_BLOCK_VALUES };
enum { TILE_QUERIES = 4 }; /* Their sums stay in registers. */

typedef struct {
    sub_block sub_blocks[MAX_SUB_BLOCKS][TILE_VECTORS];
    vec sums[CK_MAX_ROUNDED_QUERIES][TILE_VECTORS];
    int n_sub_blocks;
    /* Memory to prefetch meanwhile. Each sub-block of each pass moves on by so many bytes. */
    uintptr_t ahead;
    int64_t ahead_step;
} tile;
_Static_assert(sizeof(tile) <= CK_UNPACKED_BYTES, "the work buffer is too small");

/* One pass over the tile, for the queries from `first` on. `x` is the first tile column of query 0. */
INLINE void add_pass(ck_format format, int queries, int first, const float *x, int64_t x_step, tile *t) {
    const int count = CK_TRAITS[format].sub_block_values;
    x += first * x_step;
    for (int j = 0; j < t->n_sub_blocks; j++, x += rounded_length(format, count), t->ahead += t->ahead_step) {
        for (int64_t i = 0; i < t->ahead_step; i += CACHE_LINE) prefetch_far(NULL, t->ahead + i);
        const sub_block *s = t->sub_blocks[j];
        partial_sums dots[TILE_QUERIES][TILE_VECTORS];
        UNROLLED for (int q = 0; q < queries; q++)
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) dots[q][v] = start_dot(format, x + q * x_step);
        UNROLLED for (int i = 0; i < count / 2; i++) {
            uvec pairs[TILE_VECTORS];
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
                pairs[v] = i % 2 ? odd_bytes(s[v].codes[i / 2]) : even_bytes(s[v].codes[i / 2]);
            UNROLLED for (int q = 0; q < queries; q++)
                UNROLLED for (int v = 0; v < TILE_VECTORS; v++)
                    dots[q][v] = add_pairs(dots[q][v], pairs[v], splat_word(x + q * x_step + i));
        }
        UNROLLED for (int q = 0; q < queries; q++)
            UNROLLED for (int v = 0; v < TILE_VECTORS; v++) {
                vec *sum = &t->sums[first + q][v];
                *sum = add_dot(format, x + q * x_step, finish_sums(dots[q][v]), s + v, *sum);
            }
    }
}

INLINE int count_passes(int n_queries) { return n_queries / 4 + n_queries / 2 % 2 + n_queries % 2; }

/* Once unpacked, formats differ only in the size of a sub-block and in whether it has a bias. */
#define DEFINE_ADD_TILE(name, format)                                                     \
    NOINLINE void name(const float *x, int64_t x_step, int n_queries, tile *t) {          \
        for (int q = 0; q + 4 <= n_queries; q += 4) add_pass(format, 4, q, x, x_step, t); \
        if (n_queries & 2) add_pass(format, 2, n_queries & ~3, x, x_step, t);             \
        if (n_queries & 1) add_pass(format, 1, n_queries - 1, x, x_step, t);              \
    }
DEFINE_ADD_TILE(add_tile_of_32, CK_Q4_0)
DEFINE_ADD_TILE(add_tile_of_16, CK_Q6_K)
DEFINE_ADD_TILE(add_tile_with_bias, CK_Q4_1)

/* `at` is where the tile starts in each row. */
INLINE void unpack_tile(ck_format format, const char *const rows[TILE_ROWS], int64_t at, tile *restrict t) {
    const int count = CK_TRAITS[format].sub_block_values, n_turns = CK_TRAITS[format].block_values / count;
    _Pragma("GCC unroll 1") for (int v = 0; v < TILE_VECTORS; v++) {
        const char *own_rows[LANES];
        UNROLLED for (int r = 0; r < LANES; r++) own_rows[r] = rows[v * LANES + r];
        _Pragma("GCC unroll 1") for (int block = 0; block * n_turns < t->n_sub_blocks; block++)
            UNROLLED for (int turn = 0; turn < n_turns; turn++) {
                const sub_block s = unpack(format, own_rows, at + block * CK_TRAITS[format].block_bytes, turn);
                sub_block *dst = &t->sub_blocks[block * n_turns + turn][v];
                UNROLLED for (int i = 0; i < count / 4; i++) dst->codes[i] = s.codes[i];
                dst->scale = s.scale;
                if (!CK_TRAITS[format].zero_point) dst->bias = s.bias;
            }
    }
}

INLINE void score_several(ck_format format, const float *queries, int n_queries, const ck_rows table,
                          tile *t, float *scores, int64_t scores_step) {
    const int count = CK_TRAITS[format].sub_block_values;
    const int64_t x_step = rounded_length(format, table.n_cols);
    t->ahead_step = 1 + bytes_of(format, TILE_ROWS * count) / count_passes(n_queries);
    for (int64_t first = 0; first < table.n_rows; first += TILE_ROWS) {
        const char *rows[TILE_ROWS];
        find_rows(&table, first, TILE_ROWS, rows);
        t->ahead = (uintptr_t)rows[0] + TILE_ROWS * table.stride;
        memset(t->sums, 0, n_queries * sizeof *t->sums);
        for (int64_t col = 0; col < table.n_cols; col += TILE_COLS) {
            const float *x = queries + rounded_length(format, col);
            t->n_sub_blocks = least(TILE_COLS, table.n_cols - col) / count;
            unpack_tile(format, rows, bytes_of(format, col), t);
            if (count == 16) add_tile_of_16(x, x_step, n_queries, t);
            else if (CK_TRAITS[format].zero_point) add_tile_of_32(x, x_step, n_queries, t);
            else add_tile_with_bias(x, x_step, n_queries, t);
        }
        for (int q = 0; q < n_queries; q++)
            EACH_VECTOR(i, n, least(TILE_ROWS, table.n_rows - first), {
                store_n(scores + q * scores_step + first + i, n, t->sums[q][i / LANES]);
            });
    }
}

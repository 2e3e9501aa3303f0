/* Multiplies rounded queries by rounded rows, and lists the pairs whose bounds reach a floor. */

#define MAX_PANELS (CK_MAX_SCREENED_ROWS / SCREEN_ROWS)
#define MAX_TILE 6 /* Queries or panels. */
#define N_STREAMS 4

#if LANES == 16
typedef uint64_t panel_bits;
#else
typedef uint16_t panel_bits;
#endif
_Static_assert(8 * sizeof(panel_bits) == SCREEN_ROWS, "a bit for each row");

INLINE ivec query_word(const char *panel, int query, int64_t word) {
    int32_t bits;
    memcpy(&bits, panel + 4 * (word * CK_QUERY_PANEL + query), sizeof bits);
    return splat_key(bits);
}

INLINE vec row_words(const char *panel, int64_t word, int vector) {
    return load(panel + (word * SCREEN_VECTORS + vector) * VEC_BYTES);
}

/* Screens `n_queries` queries from `first_query` on against each of `n_panels` panels. It sets a
 * bit for each pair that is ruled out. For each two words, a prefetch moves on by `ahead_step`. */
INLINE void screen_tile(int n_queries, int n_panels, const ck_screening *job,
                        int64_t first_query, const int64_t panel_numbers[], uintptr_t ahead,
                        int64_t ahead_step, panel_bits ruled_out[][MAX_PANELS]) {
    const int64_t n_words = ck_count_words(job->n_cols);
    const char *x = job->queries + 4 * first_query, *panels[MAX_TILE];
    ivec sums[MAX_TILE][SCREEN_VECTORS]; /* One of the two counts is 1, so q + p indexes these. */
#define EACH(i, count) UNROLLED for (int i = 0; i < count; i++)
    EACH(p, n_panels) {
        panels[p] = job->panels + panel_numbers[p] * SCREEN_ROWS * ck_rounded_bytes(job->n_cols, 0);
        EACH(q, n_queries) EACH(v, SCREEN_VECTORS) sums[q + p][v] = query_word(x, q, n_words + CK_START);
    }
    EACH_VECTOR(first, count, n_words, {
        ivec partial[MAX_TILE][SCREEN_VECTORS];
        EACH(i, n_queries * n_panels) EACH(v, SCREEN_VECTORS) partial[i][v] = start_partial(sums[i][v]);
        _Pragma("GCC unroll 8") for (int64_t word = first; word < first + count; word++) {
            if (n_queries > 1 && (word - first) % 2 == 0) prefetch_far(NULL, ahead += ahead_step);
            EACH(p, n_panels) {
                vec rows[SCREEN_VECTORS];
                EACH(v, SCREEN_VECTORS) rows[v] = in_register(row_words(panels[p], word, v));
                EACH(q, n_queries) EACH(v, SCREEN_VECTORS)
                    partial[q + p][v] = add_products(partial[q + p][v], rows[v], query_word(x, q, word));
            }
        }
        EACH(i, n_queries * n_panels) EACH(v, SCREEN_VECTORS) sums[i][v] = add_partial(sums[i][v], partial[i][v]);
    });
#define OF_QUERY(number) (vec)query_word(x, q, n_words + number)
#define OF_ROWS(number) row_words(panels[p], n_words + number, v)
    EACH(p, n_panels) EACH(q, n_queries) {
        panel_bits bits = 0;
        EACH(v, SCREEN_VECTORS) {
            vec floor = splat(job->floors[first_query + q]), bound = OF_QUERY(CK_SCALE) * OF_ROWS(CK_SCALE);
            bound *= __builtin_convertvector(sums[q + p][v], vec);
            EACH(i, 4) bound = mul_add(OF_QUERY(CK_TERMS + i), OF_ROWS(CK_TERMS + i), bound);
            if (job->row_floors)
                floor = minimum(floor, load(job->row_floors + panel_numbers[p] * SCREEN_ROWS + v * LANES));
            bits |= (panel_bits)mask_bits(less(bound, floor)) << v * LANES;
        }
        ruled_out[first_query + q][panel_numbers[p]] = bits;
    }
}

static void list_survivors(const ck_screening *shared) {
    const ck_screening job = *shared; /* No store can change this copy. */
    const int64_t n_panels = (job.n_rows + SCREEN_ROWS - 1) / SCREEN_ROWS;
    panel_bits ruled_out[CK_MAX_SCREENED_QUERIES][MAX_PANELS];
    if (job.n_queries == 1) {
        /* A lone query waits for memory, which delivers several streams faster than one. */
        const int64_t part = (n_panels + N_STREAMS - 1) / N_STREAMS;
        for (int64_t first = 0; first < part; first++) {
            int64_t numbers[N_STREAMS];
            EACH(p, N_STREAMS) numbers[p] = least(first + p * part, n_panels - 1);
            screen_tile(1, N_STREAMS, &job, 0, numbers, 0, 0, ruled_out);
        }
    } else {
        const int64_t n_tiles = n_panels * ((job.n_queries + TILE_QUERIES - 1) / TILE_QUERIES);
        const int64_t tile_bytes = job.ahead_bytes / n_tiles;
        const int64_t step = 2 * tile_bytes / ck_count_words(job.n_cols);
        uintptr_t ahead = job.ahead;
        for (int64_t number = 0; number < n_panels; number++) /* It stays in L1 for all queries. */
            for (int64_t query = 0; query < job.n_queries; query += TILE_QUERIES, ahead += tile_bytes)
                screen_tile(TILE_QUERIES, 1, &job, query, &number, ahead, step, ruled_out);
    }
    int64_t count = 0;
    for (int64_t query = 0; query < job.n_queries; query++) {
        job.starts[query] = count;
        for (int64_t first = 0; first < job.n_rows; first += 64) {
            uint64_t bits;
            memcpy(&bits, (char *)ruled_out[query] + first / 8, sizeof bits);
            for (bits = ~bits & ~0ull >> (64 - least(job.n_rows - first, 64)); bits; bits &= bits - 1)
                job.places[count++] = first + __builtin_ctzll(bits);
        }
    }
    job.starts[job.n_queries] = count;
}

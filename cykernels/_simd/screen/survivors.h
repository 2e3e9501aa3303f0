/* Multiplies rounded queries by rounded rows, and lists the pairs whose bounds reach a floor. */

#ifdef CK_TARGET_avx2
#define SCREEN_VECTORS 2
#else
#define SCREEN_VECTORS 4
#endif
#define SCREEN_ROWS (SCREEN_VECTORS * LANES)
#define MAX_PANELS (CK_MAX_SCREENED_ROWS / SCREEN_ROWS)
#define MAX_TILE 6 /* Queries or panels. */
#define N_STREAMS 4

#if SCREEN_ROWS == 64
typedef uint64_t panel_bits;
#else
typedef uint16_t panel_bits;
#endif

typedef enum { MADDUBS, VNNI, SDOT } instruction;

/* Adds the products of two words of each row with two words of a query. The instructions that
 * need a CPU feature are in assembly, which asks for no flag from any compiler. */
INLINE ivec add_products(instruction which, ivec sum, const vec rows[2], const ivec query[2]) {
#if defined(CK_TARGET_neon)
    UNROLLED for (int i = 0; i < 2; i++)
        __asm__(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b"
                : "+w"(sum) : "w"(rows[i]), "w"(query[i]));
    return sum;
#else
#ifdef CK_TARGET_avx512
    typedef __m512i integers;
#define ON_INTEGERS(name) _mm512_##name
    if (which == VNNI) {
        UNROLLED for (int i = 0; i < 2; i++)
            __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(rows[i]), "v"(query[i]));
        return sum;
    }
#else
    typedef __m256i integers;
#define ON_INTEGERS(name) _mm256_##name
#endif
    /* With codes of 7 bits, four products fit in 16 bits: 4 * 127 * 63 < 32767. */
    const integers pairs = ON_INTEGERS(add_epi16)(
        ON_INTEGERS(maddubs_epi16)((integers)rows[0], (integers)query[0]),
        ON_INTEGERS(maddubs_epi16)((integers)rows[1], (integers)query[1]));
    return (ivec)((uvec)sum + (uvec)ON_INTEGERS(madd_epi16)(pairs, ON_INTEGERS(set1_epi16)(1)));
#endif
}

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
INLINE void screen_tile(instruction which, int n_queries, int n_panels, const ck_screening *job,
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
    for (int64_t word = 0; word < n_words; word += 2, ahead += ahead_step) {
        if (n_queries > 1) prefetch_far(NULL, ahead);
        EACH(p, n_panels) {
            vec rows[SCREEN_VECTORS][2];
            EACH(v, SCREEN_VECTORS) EACH(i, 2) rows[v][i] = in_register(row_words(panels[p], word + i, v));
            EACH(q, n_queries) {
                const ivec query[2] = {query_word(x, q, word), query_word(x, q, word + 1)};
                EACH(v, SCREEN_VECTORS) sums[q + p][v] = add_products(which, sums[q + p][v], rows[v], query);
            }
        }
    }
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

INLINE void list_survivors(instruction which, int tile_queries, const ck_screening job) {
    const int64_t n_panels = (job.n_rows + SCREEN_ROWS - 1) / SCREEN_ROWS;
    panel_bits ruled_out[CK_MAX_SCREENED_QUERIES][MAX_PANELS];
    if (job.n_queries == 1) {
        /* A lone query waits for memory, which delivers several streams faster than one. */
        const int64_t part = (n_panels + N_STREAMS - 1) / N_STREAMS;
        for (int64_t first = 0; first < part; first++) {
            int64_t numbers[N_STREAMS];
            EACH(p, N_STREAMS) numbers[p] = least(first + p * part, n_panels - 1);
            screen_tile(which, 1, N_STREAMS, &job, 0, numbers, 0, 0, ruled_out);
        }
    } else {
        const int64_t n_tiles = n_panels * ((job.n_queries + tile_queries - 1) / tile_queries);
        const int64_t tile_bytes = job.ahead_bytes / n_tiles;
        const int64_t step = tile_bytes / (ck_count_words(job.n_cols) / 2);
        uintptr_t ahead = job.ahead;
        for (int64_t number = 0; number < n_panels; number++) /* It stays in L1 for all queries. */
            for (int64_t query = 0; query < job.n_queries; query += tile_queries, ahead += tile_bytes)
                screen_tile(which, tile_queries, 1, &job, query, &number, ahead, step, ruled_out);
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

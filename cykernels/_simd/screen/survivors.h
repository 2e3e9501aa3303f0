/* Multiplies rounded queries by rounded rows, and lists the pairs whose bounds reach a floor. */

#ifdef CK_TARGET_avx2
#define SCREEN_VECTORS 2
#else
#define SCREEN_VECTORS 4
#endif
#define SCREEN_ROWS (SCREEN_VECTORS * LANES)
#define MAX_TILE_QUERIES 6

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

INLINE ivec query_word(const char *query, int64_t word) {
    int32_t bits;
    memcpy(&bits, query + word * 4 * CK_QUERY_PANEL, sizeof bits);
    return splat_key(bits);
}

INLINE vec row_words(const char *panel, int64_t word, int vector) {
    return load(panel + (word * SCREEN_VECTORS + vector) * VEC_BYTES);
}

/* Screens `count` queries from `first_query` on against the panel of rows from `first_row` on.
 * For each two words, the prefetch moves on by `ahead_step` bytes. */
INLINE void screen_tile(instruction which, int count, const ck_screening *job, int64_t first_query,
                        int64_t first_row, uintptr_t ahead, int64_t ahead_step) {
    const int64_t n_words = ck_count_words(job->n_cols);
    const char *x = job->queries + 4 * first_query;
    const char *panel = job->panels + first_row * ck_rounded_bytes(job->n_cols, 0);
    ivec sums[MAX_TILE_QUERIES][SCREEN_VECTORS];
    UNROLLED for (int q = 0; q < count; q++)
        UNROLLED for (int v = 0; v < SCREEN_VECTORS; v++) sums[q][v] = query_word(x + 4 * q, n_words + CK_START);
    for (int64_t word = 0; word < n_words; word += 2, ahead += ahead_step) {
        vec rows[SCREEN_VECTORS][2];
        /* A lone query waits for memory, and needs each line prefetched. */
        for (int at = 0; at < (count > 1 ? 1 : 8 * SCREEN_ROWS); at += CACHE_LINE)
            prefetch_far(NULL, ahead + at);
        UNROLLED for (int v = 0; v < SCREEN_VECTORS; v++)
            UNROLLED for (int i = 0; i < 2; i++) rows[v][i] = in_register(row_words(panel, word + i, v));
        UNROLLED for (int q = 0; q < count; q++) {
            const ivec query[2] = {query_word(x + 4 * q, word), query_word(x + 4 * q, word + 1)};
            UNROLLED for (int v = 0; v < SCREEN_VECTORS; v++)
                sums[q][v] = add_products(which, sums[q][v], rows[v], query);
        }
    }
#define OF_QUERY(number) (vec)query_word(x + 4 * q, n_words + number)
#define OF_ROWS(number) row_words(panel, n_words + number, v)
    mask ruled_out[MAX_TILE_QUERIES][SCREEN_VECTORS], all = is_number(splat(0));
    UNROLLED for (int v = 0; v < SCREEN_VECTORS; v++) {
        const vec row_floor = job->row_floors ? load(job->row_floors + first_row + v * LANES) : splat(INFINITY);
        UNROLLED for (int q = 0; q < count; q++) {
            vec bound = OF_QUERY(CK_BIAS) + OF_ROWS(CK_BIAS);
            bound = mul_add(OF_QUERY(CK_LENGTH), OF_ROWS(CK_ERROR), bound);
            bound = mul_add(OF_QUERY(CK_ERROR), OF_ROWS(CK_LENGTH), bound);
            bound = mul_add(OF_QUERY(CK_SCALE) * OF_ROWS(CK_SCALE), __builtin_convertvector(sums[q][v], vec), bound);
            all &= ruled_out[q][v] = less(bound, minimum(splat(job->floors[first_query + q]), row_floor));
        }
    }
    if (all_lanes(all)) return;
    UNROLLED for (int q = 0; q < count; q++) {
        int64_t *places = job->places + (first_query + q) * job->n_rows, *found = job->counts + first_query + q;
        uint64_t left = ~0ull >> (64 - least(job->n_rows - first_row, SCREEN_ROWS));
        UNROLLED for (int v = 0; v < SCREEN_VECTORS; v++) left &= ~((uint64_t)mask_bits(ruled_out[q][v]) << v * LANES);
        for (; left; left &= left - 1) places[(*found)++] = first_row + __builtin_ctzll(left);
    }
}

/* A panel stays in L1 while all the queries pass, `count` at a time and then singly. */
INLINE void screen_panels(instruction which, int count, const ck_screening job) {
    const int64_t n_tiles = job.n_queries / count + job.n_queries % count;
    const int64_t n_panels = (job.n_rows + SCREEN_ROWS - 1) / SCREEN_ROWS;
    const int64_t tile_bytes = job.ahead_bytes / (n_panels * n_tiles);
    const int64_t step = tile_bytes / (ck_count_words(job.n_cols) / 2);
    uintptr_t ahead = job.ahead;
    memset(job.counts, 0, job.n_queries * sizeof *job.counts);
    for (int64_t row = 0; row < job.n_rows; row += SCREEN_ROWS) {
        int64_t query = 0;
        for (; query + count <= job.n_queries; query += count, ahead += tile_bytes)
            screen_tile(which, count, &job, query, row, ahead, step);
        for (; query < job.n_queries; query++, ahead += tile_bytes)
            screen_tile(which, 1, &job, query, row, ahead, step);
    }
}

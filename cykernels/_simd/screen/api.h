/* The 8-bit screen, which rules rows out of a search by an upper bound on their scores.
 * book/nearest.md proves that the bound holds. */

#define CK_MAX_SCREENED_COLS 16384 /* Sums of codes stay exact, and the slack stays small. */
#define CK_QUERY_PANEL 16          /* The queries in a panel. A screen takes one such panel. */

/* Rounded vectors lie in panels, a vector to a lane. A panel holds words of four codes, and then
 * these numbers. Only queries have the last. */
enum {
    CK_SCALE,
    CK_LENGTH, /* At least that of the vector, before and after rounding. */
    CK_ERROR,  /* At least the length of what rounding lost. NaN if the vector has no bound. */
    CK_BIAS,   /* For a distance, at least minus half of the squared length. Otherwise 0. */
    CK_START   /* What its sums start at, to cancel the offset in the rows' codes. */
};

static inline int64_t ck_count_words(int64_t n_cols) { return (n_cols + 7) / 8 * 2; }

/* That each vector takes in a panel. */
static inline int64_t ck_rounded_bytes(int64_t n_cols, int is_query) {
    return 4 * (ck_count_words(n_cols) + CK_START + is_query);
}

typedef struct {
    int is_query;
    int normalizes;     /* Rounds each vector as if it had length 1. */
    int distance;       /* The bounds will be on minus half of the squared distance. */
    const void *centre; /* Is subtracted first. It has doubles for rows of doubles, or else floats. */
    char *work;         /* Has room for CK_ROUNDING_WORK bytes. */
} ck_rounding;
#define CK_ROUNDING_WORK(n_cols) (20 * ((n_cols) + 64))

typedef struct {
    const char *queries, *panels;
    int64_t n_queries, n_rows, n_cols;
    /* A pair survives unless its bound is below the query's floor and, if given, the row's. */
    const float *floors, *row_floors;
    int64_t *places, *counts; /* Query q gets counts[q] places, from places[q * n_rows] on. */
    uintptr_t ahead;          /* Memory to prefetch meanwhile. */
    int64_t ahead_bytes;
} ck_screening;

/* One microkernel. Its codes lie in [-max_code, max_code], and a row's have `row_offset` added. */
typedef struct ck_screen {
    const char *name;
    int panel_rows, max_code, row_offset;
    double speedup; /* About how many times as fast as the float32 product it is. */
    void (*round_rows)(const struct ck_screen *screen, const ck_rows *rows, const ck_rounding *how,
                       char *panels);
    void (*list_survivors)(const ck_screening *job);
} ck_screen;

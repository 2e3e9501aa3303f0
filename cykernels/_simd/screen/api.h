/* The 8-bit screen, which rules rows out of a search by an upper bound on their scores.
 * book/architecture.md proves that the bound holds. */
#pragma once

#include "../api.h"

#define CK_MAX_SCREENED_COLS 16384 /* Sums of codes stay exact, and the slack stays small. */
#define CK_MAX_SCREENED_ROWS 4096 /* At a time. */

/* An encoded vector is words of four codes, and then these numbers. Rows lie in panels, a row to a lane,
 * and queries lie one after the other. Saved indexes hold panels, so a change to those needs a new
 * name for the screen. A pair's bound is the product of the codes, times both scales, plus the
 * products of the query's four terms with the row's. */
enum {
    CK_SCALE,
    CK_TERMS,
    CK_START = CK_TERMS + 4 /* Only a query has it. Its sums start there, to cancel the row offset. */
};

static inline int64_t ck_count_words(int64_t n_cols) { return (n_cols + 3) / 4; }

/* That each vector takes. */
static inline int64_t ck_encoded_bytes(int64_t n_cols, int is_query) {
    return 4 * (ck_count_words(n_cols) + CK_START + is_query);
}

/* The room that `work` needs, in both structs below. */
static inline int64_t ck_screen_work_bytes(int64_t n_cols) {
    return 20 * (n_cols + 64) + CK_QUERY_GROUP * CK_MAX_SCREENED_ROWS / 8;
}

typedef struct {
    int is_query;
    int normalizes;     /* Encodes each vector as if it had length 1. */
    int distance;       /* The bounds will be on minus half of the squared distance. */
    /* What the vectors have in common, which is taken out first. For a distance it is a point, in the
     * rows' working type. Otherwise it is a direction: floats of length 1, or zeros. */
    const void *centre;
    char *work;
} ck_encoding;

typedef struct {
    const char **queries; /* There are CK_QUERY_GROUP, and those past `n_queries` must be readable. */
    const char *panels;
    int64_t n_queries, n_rows, n_cols;
    /* A pair survives unless its bound is below the query's threshold and, if given, the row's. */
    const float *thresholds, *row_thresholds; /* There are CK_QUERY_GROUP of the first. */
    int64_t *places, *starts; /* Query q gets the places from starts[q] up to starts[q + 1]. */
    char *work;
    uintptr_t ahead; /* Memory to prefetch meanwhile. */
    int64_t ahead_bytes;
} ck_screening;

/* One microkernel. What it encodes suits no other. */
struct ck_screen {
    const char *name;
    int panel_rows;
    double product_time; /* About how many nanoseconds it takes for each pair and column. */
    void (*encode_rows)(const ck_rows *rows, const ck_encoding *how, char *panels);
    void (*list_survivors)(const ck_screening *job);
};

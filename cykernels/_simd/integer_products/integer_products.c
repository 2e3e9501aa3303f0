/* The products of block formats with rounded queries, for one target. */
#include "../formats/formats.h"

#include "instructions.h"
#include "rounding.h"
#include "sub_blocks.h"

#include "one_query.h"
#include "several_queries.h"

/* Each variant is a function of its own, so that its registers are allotted alone. */
#define DEFINE_VARIANTS(format, name)                                                              \
    NOINLINE void name##_score_one(const float *x, const ck_rows *table, float *scores) {          \
        score_one(format, x, *table, scores);                                                      \
    }                                                                                              \
    NOINLINE void name##_score_several(const float *x, int n_queries, const ck_rows *table,        \
                                       tile *restrict t, float *scores, int64_t step) {            \
        score_several(format, x, n_queries, *table, t, scores, step);                              \
    }
CK_BLOCK_FORMATS(DEFINE_VARIANTS)

static void score_rounded(const float *rounded, int64_t n_queries, const ck_rows *table, char *work,
                          float *scores, int64_t step) {
#define SCORE_IF(stored, name)                                                                \
    if (table->format == stored && n_queries == 1) name##_score_one(rounded, table, scores); \
    else if (table->format == stored) name##_score_several(rounded, n_queries, table, (tile *)work, scores, step);
    CK_BLOCK_FORMATS(SCORE_IF)
}

INSTALL(integer_products) {
    simd->rounds_many_queries = ROUNDS_MANY_QUERIES;
#include "api.h"
}

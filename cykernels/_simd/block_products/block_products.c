/* The products with block formats, for one target. */
#include "../formats/formats.h"
#include "../products/table_rows.h"

#include "tiles.h"

#include "floats.h"

#include "instructions.h"
#include "rounding.h"

#include "one_rounded.h"
#include "several_rounded.h"

static void score_rounded(const float *rounded, int64_t n_queries, const ck_rows *table, char *work,
                          float *scores, int64_t scores_step) {
    if (n_queries > 1) return score_several(rounded, n_queries, table, (tile *)work, scores, scores_step);
#define SCORE_ONE_IF(stored, name) if (table->format == stored) name##_score_one(rounded, table, scores);
    CK_BLOCK_FORMATS(SCORE_ONE_IF)
}

INSTALL(block_products) {
    simd->rounds_many_queries = ROUNDS_MANY_QUERIES;
#include "api.h"
}

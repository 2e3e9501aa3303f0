/* The products with block formats, for one target. */
#include "floats.h"
#include "instructions.h"
#include "one_query.h"
#include "quantizing.h"
#include "several_queries.h"
#include "tiles.h"

static void score_quantized(const float *quantized, int64_t n_queries, const ck_rows *table, char *work,
                          float *scores, int64_t scores_step) {
    if (n_queries > 1) return score_several(quantized, n_queries, table, (tile *)work, scores, scores_step);
#define SCORE_ONE_IF(stored, name) if (table->format == stored) name##_score_one(quantized, table, scores);
    CK_BLOCK_FORMATS(SCORE_ONE_IF)
}

INSTALL(gguf_products) {
    simd->quantizes_many_queries = QUANTIZES_MANY_QUERIES;
#include "functions.inc"
}

/* The functions that compute, for one target and one working type. */
#include "exp.h"
#include "formats.h"

#include "blocks.h"
#include "maxima.h"
#include "relay.h"
#include "terms.h"
#include "sums.h"

#include "embedding_bag.h"
#include "index_sample_grad.h"
#include "softmax.h"
#include "top_k.h"
#if CK_BITS == 32
#include "quantize.h"
#endif

const ck_reals JOIN(JOIN(ck_reals, CK_BITS), JOIN(_, CK_TARGET)) = {
    .format = REAL_FORMAT,
    .size = REAL_BYTES,
    .lanes = LANES,
    .widen = widen,
    .narrow = narrow,
    .adjust = adjust,
    .maxima = maxima,
    .sums = sums,
    .relay = relay,
    .map = map,
    .reciprocals = reciprocals,
    .log1p = log1p_each,
    .settle_infinities = settle_infinities,
    .pool = pool,
    .add_picks = add_picks,
#if CK_BITS == 32
    .quantize = quantize,
#endif
    .key_maxima = key_maxima,
    .collect = collect,
    .keep_largest = keep_largest,
    .rank = rank,
};

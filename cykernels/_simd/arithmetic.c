/* The functions that compute, for one target and one working type. */
#include "exp.h"
#include "formats.h"
#include "shuffle.h"

#include "blocks.h"
#include "subnormals.h"
#include "elementwise.h"
#include "maxima.h"
#include "packing.h"
#include "terms.h"
#include "sums.h"

#include "embedding_bag.h"
#include "softmax.h"
#include "sort.h"
#include "top_k.h"
#if CK_BITS == 32
#include "quantize.h"
#endif

const JOIN(ck_arithmetic, CK_BITS) JOIN(JOIN(ck_arithmetic, CK_BITS), JOIN(_, CK_TARGET)) = {
    .lanes = LANES,
    .widen = widen,
    .narrow = narrow,
    .pack = pack,
    .unpack = unpack,
#if CK_BITS == 32
    .quantize = quantize,
#endif
    .row_max = row_max,
    .row_sum = row_sum,
    .row_dot = row_dot,
    .row_exp_sum = row_exp_sum,
    .row_exp_sum_minus_one = row_exp_sum_minus_one,
    .merge_exp_sums = merge_exp_sums,
    .merge_exp_sums_minus_one = merge_exp_sums_minus_one,
    .row_dot_nonzero = row_dot_nonzero,
    .row_sum_unmasked = row_sum_unmasked,
    .reciprocal = reciprocal,
    .add_log1p = add_log1p,
    .log_normalizers = log_normalizers,
    .clip_scale_mask = clip_scale_mask,
    .split_subnormals = split_subnormals,
    .row_scale = row_scale,
    .row_shift = row_shift,
    .row_fill = row_fill,
    .row_scaled_difference = row_scaled_difference,
    .row_softmax_grad = row_softmax_grad,
    .row_log_softmax_grad = row_log_softmax_grad,
    .bag_sum = bag_sum,
    .bag_max = bag_max,
    .add_to_rows = add_to_rows,
    .row_max_keys = row_max_keys,
    .list_candidates = list_candidates,
    .keys_at_least = keys_at_least,
    .keep_largest = keep_largest,
    .rank_keys = rank_keys,
    .row_top_k_by_insertion = row_top_k_by_insertion,
};

/* The functions of the output head, for one target and one working type. */
#include "exp.h"
#include "formats.h"
#include "groups.h"
#include "shuffle.h"

#include "table_rows.h"
#include "score_panels.h"
#include "score_rows.h"

#include "reduce_scores.h"
#include "candidates.h"
#include "norms.h"

#include "cutoff.h"
#include "sample.h"
#include "sample_short.h"

const JOIN(ck_head, CK_BITS) JOIN(JOIN(ck_head, CK_BITS), JOIN(_, CK_TARGET)) = {
    .lanes = LANES,
    .panel_rows = PANEL_ROWS,
    .arranged_length = arranged_length,
    .arrange_query = arrange_query,
    .score_rows = score_rows,
    .pack_panels = pack_panels,
    .pack_columns = pack_columns,
    .score_panels = score_panels,
    .invert_norms = invert_norms,
    .take_roots = take_roots,
    .add_scaled_sums = add_scaled_sums,
    .normalize = normalize,
    .add = add,
    .to_cosines = to_cosines,
    .update_gaps = update_gaps,
    .update_logsumexp = update_logsumexp,
    .offer_scores = offer_scores,
    .raise_bar = raise_bar,
    .read_candidates = read_candidates,
    .largest_logit = largest_logit,
    .find_first = find_first,
    .list_top_k = list_top_k,
    .weigh = weigh,
    .keep_top_p = keep_top_p,
    .keep_min_p = keep_min_p,
    .draw = draw,
    .sample_short_rows = sample_short_rows,
};

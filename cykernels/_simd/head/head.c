/* The functions of the output head, for one target and one working type. */
#include "best_rows.h"
#include "cutoff.h"
#include "reduce_scores.h"
#include "sample.h"
#include "sample_short.h"

INSTALL(head) {
#include "functions.inc"
}

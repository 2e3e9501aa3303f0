/* The functions of the output head, for one target and one working type. */
#include "exp.h"
#include "formats/formats.h"
#include "groups.h"

#include "products/table_rows.h"
#include "products/panels.h"

#include "reduce_scores.h"
#include "candidates.h"
#include "norms.h"
#include "nearest.h"

#include "cutoff.h"
#include "sample.h"
#include "sample_short.h"

INSTALL(head) {
#include "head_api.h"
}

/* The products' microkernels, for one target or CPU feature and one working type. */
#include "../formats/formats.h"

#include "table_rows.h"

#include "panels.h"

#include "multiply.h"
#include "score_pairs.h"
#include "score_panels.h"
#include "score_rows.h"

#include "score_lists.h"

INSTALL(products) {
    simd->panel_rows = PANEL_ROWS;
#include "api.h"
}

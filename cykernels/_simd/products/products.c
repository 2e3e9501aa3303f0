/* The products' microkernels, for one target or CPU feature and one working type. */
#include "attention.h"
#include "multiply.h"
#include "panels.h"
#include "query_panels.h"
#include "score_lists.h"
#include "score_panels.h"
#include "score_rows.h"

INSTALL(products) {
    simd->panel_rows = PANEL_ROWS;
#include "functions.inc"
}

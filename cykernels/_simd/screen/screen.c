/* The screen's microkernel for one target. targets.c offers it if the CPU can run it. */
#include "../exp.h"
#include "../formats/formats.h"
#include "../groups.h"

#ifndef CK_TARGET_generic /* Without an instruction for it, the screen would be no faster. */
#include "../products/table_rows.h"

#include "instructions.h"
#define SCREEN_ROWS (SCREEN_VECTORS * LANES)

#include "rounding.h"
#include "survivors.h"

const ck_screen JOIN(ck_screen_, CK_TARGET) = {SCREEN_NAME, SCREEN_ROWS, PRODUCT_TIME, round_rows,
                                               list_survivors};
#endif

/* The screen's microkernel for one target. targets.c offers it if the CPU can run it. */
#ifndef CK_TARGET_generic /* Without an instruction for it, the screen would be no faster. */
#include "encoding.h"
#include "survivors.h"

const ck_screen JOIN(ck_screen_, CK_TARGET) = {SCREEN_NAME, SCREEN_ROWS, PRODUCT_TIME, encode_rows,
                                               list_survivors};
#endif

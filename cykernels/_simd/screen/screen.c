/* The screen's microkernels for one target. targets.c offers those that the CPU can run. */
#include "../exp.h"
#include "../formats/formats.h"
#include "../groups.h"
#include "../shuffle.h"

#ifndef CK_TARGET_generic /* Without an instruction for it, the screen would be no faster. */
#include "../products/table_rows.h"

#include "rounding.h"
#include "survivors.h"

#define SCREEN(name, which, tile_queries, max_code, row_offset, speedup)                       \
    static void name(const ck_screening *job) { list_survivors(which, tile_queries, *job); }   \
    const ck_screen ck_screen_##name = {#name, SCREEN_ROWS, max_code, row_offset, speedup,     \
                                        round_rows, name};
#if defined(CK_TARGET_avx512)
SCREEN(avx512_vnni, VNNI, 6, 127, 128, 3.5)
SCREEN(avx512, MADDUBS, 4, 63, 64, 1.5)
#elif defined(CK_TARGET_avx2)
SCREEN(avx2, MADDUBS, 3, 63, 64, 2.3)
#else
SCREEN(neon_sdot, SDOT, 6, 127, 0, 3)
#endif
#endif

/* The integer products and the screen for CPUs that have AVX-VNNI. With the rest of AVX2's functions, they
 * make the target "avxvnni". setup.py compiles this for AVX2 alone, and only if the assembler knows the instructions. */
#define USES_AVX_VNNI
#include "../gguf_products/integers.h"
#include "../screen/encoding.h"
#include "../screen/survivors.h"

const ck_screen ck_screen_avx_vnni = {SCREEN_NAME, SCREEN_ROWS, PRODUCT_TIME, encode_rows, list_survivors};

INSTALL(avx_vnni) {
    simd->max_byte_code_bits = MAX_BYTE_CODE_BITS;
    simd->score_quantized = score_quantized, simd->score_unpacked = score_unpacked;
}

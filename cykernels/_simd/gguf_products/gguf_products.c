/* The products with block formats, for one target. */
#include "floats.h"
#include "integers.h"

INSTALL(gguf_products) {
    simd->quantizes_many_queries = QUANTIZES_MANY_QUERIES;
    simd->max_byte_code_bits = MAX_BYTE_CODE_BITS;
#include "functions.inc"
}

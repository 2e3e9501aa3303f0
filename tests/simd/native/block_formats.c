/* GGUF's block formats, in arrays that touch an inaccessible page. Decoding and the products
 * read a block in different ways, so each checks the other, and the encoder checks the first. */
#include <stdlib.h>

#include "check.h"

enum { MOST_ROWS = 37, WIDEST = 768, MOST_QUERIES = CK_QUERY_GROUP };

static const ck_simd *math;
static float weights[MOST_ROWS][WIDEST], decoded[MOST_ROWS][WIDEST];

static float random_number(void) { return (rand() % 2001 - 1000) / 1000.0f; }

static void check_products(const ck_rows *table, int64_t n_queries, int bits) {
    static float x[MOST_QUERIES][WIDEST];
    static _Alignas(64) char work[CK_MAX_PANEL_ROWS * WIDEST * 3];
    const int64_t length = math->quantized_length(table->format, table->n_cols, bits);
    float *quantized = fenced(4 * n_queries * length), *scores = fenced(4 * n_queries * table->n_rows);
    for (int64_t q = 0; q < n_queries; q++) {
        /* Multiples of 1 / 127, which lose nothing in 8 bits. */
        for (int64_t i = 0; i < table->n_cols; i++) x[q][i] = i % 16 == 5 ? -1 : (rand() % 255 - 127) / 127.0f;
        CHECK(math->quantize_query(x[q], table->n_cols, table->format, bits, quantized + q * length), "refused");
    }
    for (int way = 0; way < 3; way++) {
        memset(scores, 0, 4 * n_queries * table->n_rows);
        if (way == 0) math->score_gguf(*x, WIDEST, n_queries, table, work, scores, table->n_rows);
        if (way == 1) math->score_quantized(quantized, n_queries, bits, table, work, scores, table->n_rows);
        if (way == 2) {
            math->unpack_panels(table, work);
            math->score_unpacked(quantized, n_queries, bits, table, work, 0, 0, scores, table->n_rows);
        }
        for (int64_t q = 0; q < n_queries; q++)
            for (int64_t r = 0; r < table->n_rows; r++) {
                double want = 0, size = 0;
                for (int64_t i = 0; i < table->n_cols; i++) {
                    const double w = decoded[r][i];
                    want += x[q][i] * w, size += fabs(w);
                }
                CHECK(fabs(scores[q * table->n_rows + r] - want) <= size / 60000, "%s, %d queries, way %d",
                      CK_TRAITS[table->format].name, (int)n_queries, way);
            }
    }
    x[0][rand() % table->n_cols] = rand() % 2 ? NAN : INFINITY;
    CHECK(!math->quantize_query(x[0], table->n_cols, table->format, bits, quantized), "not finite");
}

/* Adds the stored bytes to `checksum`. */
static void check_table(ck_format format, int64_t n_rows, int64_t width, int n_queries, uint32_t *checksum) {
    const ck_traits traits = CK_TRAITS[format];
    const int64_t row_bytes = width / traits.block_values * traits.block_bytes;
    char *data = fenced(n_rows * row_bytes);
    for (int64_t r = 0; r < n_rows; r++) {
        for (int64_t i = 0; i < width; i++) weights[r][i] = random_number() * (i / 32 % 3 + 1) / 3;
        CHECK(!math->encode_row(weights[r], width, format, data + r * row_bytes), "%s", traits.name);
    }
    for (int64_t i = 0; i < n_rows * row_bytes; i++) *checksum = *checksum * 31 + (uint8_t)data[i];
    const ck_table stored = {data, n_rows, width, row_bytes, 1, {format, 1}};
    const ck_tile rows = {(char *)decoded, n_rows, width, sizeof *decoded, CK_F32};
    math->decode_rows(&stored, NULL, NULL, 0, rows);
    const double step = 2.0 / (1 << (traits.name[1] - '0'));
    for (int64_t r = 0; r < n_rows; r++)
        for (int64_t i = 0; i < width; i++)
            CHECK(fabs(decoded[r][i] - weights[r][i]) < 2 * step, "%s, value %d", traits.name, (int)i);
    for (int bits = traits.code_bits <= math->max_byte_code_bits ? 8 : 16; bits <= 16; bits += 8)
        check_products(&(ck_rows){data, n_rows, width, row_bytes, format}, n_queries, bits);
}

void block_formats(const ck_simd *tested) {
    static uint32_t first_checksum;
    uint32_t checksum = 0;
    if (CK_BITS == 64) return;
    math = tested;
    for (ck_format format = CK_Q8_0; format <= CK_Q6_K; format++)
        for (int i = 0; i < 2 * MOST_QUERIES; i++) {
            const int block = CK_TRAITS[format].block_values;
            start_fences(i % 2), srand(100 * format + i); /* Targets draw unequal numbers of queries. */
            const int64_t width = block * (1 + rand() % (WIDEST / block));
            check_table(format, 1 + rand() % MOST_ROWS, width, 1 + i / 2, &checksum);
        }
    if (!first_checksum) first_checksum = checksum;
    CHECK(checksum == first_checksum, "targets write different bytes");
}

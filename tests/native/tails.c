/* Every length around the vector widths, in arrays that touch an inaccessible page. The values
 * are small whole numbers, so that results are exact in every format and order of summation. */
#include <stdlib.h>
#include <sys/mman.h>

#include "check.h"

enum { LONGEST = 150, ROWS = 3, MOST_ARRAYS = 8, ROOM = 1 << 16 /* The largest size of a page. */ };

static const ck_moves *moves;
static const ck_reals *reals;
static int fence_at_end, arrays_in_use;

/* Valid until the next check starts. */
static void *fenced(int64_t bytes) {
    static char *rooms[MOST_ARRAYS];
    if (arrays_in_use == MOST_ARRAYS) abort();
    char **room = &rooms[arrays_in_use++];
    if (!*room) {
        *room = (char *)mmap(NULL, 3 * ROOM, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + ROOM;
        if (mprotect(*room, ROOM, PROT_READ | PROT_WRITE)) abort();
    }
    return memset(fence_at_end ? *room + ROOM - bytes : *room, 0x5a, bytes);
}

static char *random_bytes(int64_t bytes) {
    char *data = fenced(bytes);
    for (int64_t i = 0; i < bytes; i++) data[i] = rand();
    return data;
}

static ck_block random_block(int64_t rows, int64_t cols) {
    const ck_block block = block_of(reals, fenced(rows * cols * reals->size), rows, cols);
    for (int64_t i = 0; i < rows * cols; i++) set(reals, block.data, i, rand() % 16 - 8);
    return block;
}

#define AT(block, i) get(reals, (block).data, i)

static void check_lines(int64_t n, int across) {
    const int64_t lines = across ? n : ROWS, length = across ? ROWS : n;
    const int64_t line_step = across ? 1 : n, step = across ? n : 1;
    const ck_block a = random_block(ROWS, n), b = random_block(ROWS, n);
    const ck_block tops = random_block(1, lines), dots = random_block(1, lines);
    const ck_block sums = random_block(1, lines), shifted = random_block(ROWS, n);
    reals->maxima(&a, across, tops.data);
    reals->sums(CK_DOT, &a, &b, across, NULL, NULL, dots.data);
    reals->map(CK_SHIFT, &a, NULL, across, tops.data, dots.data, 0, &shifted);
    reals->sums(CK_REST, &a, NULL, across, tops.data, NULL, sums.data);
    reals->log1p(sums.data, lines, sums.data);
    for (int64_t line = 0; line < lines; line++) {
        double top = -INFINITY, dot = 0, sum = 0;
        for (int64_t k = 0, i = line * line_step; k < length; k++, i += step) {
            top = fmax(top, AT(a, i)), dot += AT(a, i) * AT(b, i);
            sum += exp(AT(a, i) - AT(tops, line));
            CHECK(AT(shifted, i) == AT(a, i) - AT(tops, line) - AT(dots, line), "n = %ld", n);
        }
        CHECK(AT(tops, line) == top && AT(dots, line) == dot, "n = %ld", n);
        CHECK(fabs(AT(sums, line) - log(sum)) < 32 * epsilon(reals), "n = %ld", n);
    }
}

static void check_rows(int64_t n) { check_lines(n, 0); }
static void check_columns(int64_t n) { check_lines(n, 1); }

static void check_clip_and_mask(int64_t n) {
    const ck_block x = random_block(1, n), z = random_block(1, n);
    const ck_adjustment how = {.clip = 5, .scale = 2, .mask = random_block(1, n), .mask_is_bool = 1};
    const char *keep = random_bytes(n);
    set(reals, x.data, n - 1, NAN);
    reals->widen(keep, CK_BOOL, n, how.mask.data);
    reals->adjust(&x, &how, &z);
    for (int64_t i = 0; i < n; i++) {
        const double kept = i == n - 1 ? NAN : 2 * fmax(-5, fmin(5, AT(x, i)));
        CHECK(same(AT(z, i), keep[i] ? kept : -INFINITY), "n = %ld", n);
    }
}

static void check_halves(int64_t n) {
    for (ck_format format = CK_F16; format <= CK_BF16; format++) {
        const ck_block x = random_block(1, n), back = random_block(1, n);
        char *halves = fenced(2 * n);
        reals->narrow(x.data, n, format, halves);
        reals->widen(halves, format, n, back.data);
        CHECK(!memcmp(x.data, back.data, x.pitch), "n = %ld, format %d", n, format);
    }
}

/* The sum and the maximum of a row taken twice, when it is stored in `format`. */
static void check_pool(const ck_block x, const char *row, ck_format format) {
    const ck_block pooled = random_block(1, x.cols);
    const ck_bag bag = {.target = pooled.data, .end = 2, .divisor = 1};
    const char *rows[] = {row, row};
    for (int maximum = 0; maximum < 2; maximum++) {
        const ck_pooling how = {.rows = rows, .format = format, .width = x.cols, .maximum = maximum};
        reals->pool(&how, &bag, 1);
        for (int64_t i = 0; i < x.cols; i++)
            CHECK(fabs(AT(pooled, i) - (2 - maximum) * AT(x, i)) < 1e-5, "width %ld, format %d",
                  x.cols, format);
    }
}

static void check_bags(int64_t n) {
    const ck_block x = random_block(1, n);
    check_pool(x, x.data, reals->format);
    for (ck_format format = CK_F16; format <= CK_BF16 && reals->size == 4; format++) {
        char *row = fenced(2 * n);
        reals->narrow(x.data, n, format, row);
        check_pool(x, row, format);
    }
}

static void check_quantized_bags(int64_t n) {
    if (reals->size != 4 || n == 1) return;
    const ck_block x = random_block(1, n);
    set(reals, x.data, 0, -8), set(reals, x.data, n - 1, 7); /* Each value then has a code. */
    for (ck_format format = CK_Q8; format <= (n % 2 ? CK_Q8 : CK_Q4); format++) {
        char *row = fenced(format == CK_Q8 ? n + 8 : n / 2 + 4);
        CHECK(!reals->quantize(x.data, n, format, row), "n = %ld", n);
        check_pool(x, row, format);
    }
}

static void check_top_k(int64_t n) {
    const ck_block x = random_block(1, n);
    const int64_t k = (n + 1) / 2;
    int64_t keys[2 * LONGEST], indices[2 * LONGEST], ranked[2 * LONGEST];
    reals->keep_largest(keys, indices, reals->collect(x.data, n, 1, INT64_MIN, 0, keys, indices), k);
    reals->rank(keys, indices, k, k, ranked);
    for (int64_t place = 0; place < k; place++) {
        int64_t best = 0;
        for (int64_t i = 0; i < n; i++) best = AT(x, i) > AT(x, best) ? i : best;
        CHECK(ranked[place] == best, "n = %ld, place %ld", n, place);
        set(reals, x.data, best, -INFINITY);
    }
}

static void check_copies(int64_t n) {
    for (int64_t size = 1; size <= 17; size++)
        for (int64_t step = 0; step <= 2 * size; step += size) { /* Broadcast, adjacent, strided. */
            arrays_in_use = 0;
            const int64_t span = (n - 1) * step + size;
            const ck_grid src = {random_bytes(span), 0, step}, dst = {fenced(n * size), 0, size};
            moves->copy(&dst, &src, 1, n, size, n % 2);
            moves->fence();
            for (int64_t i = 0; i < n; i++)
                CHECK(!memcmp(dst.data + i * size, src.data + i * step, size),
                      "n = %ld, size %ld, step %ld", n, size, step);
        }
}

static void check_lookups(int64_t n) {
    static const char zeros[LONGEST];
    const ck_lookup lookup = {.table = random_bytes(ROWS * n), .pitch = n, .rows = ROWS,
                              .row_bytes = n, .padding = 1, .padded = 1};
    int64_t *ids = memcpy(fenced(ROWS * sizeof *ids), (int64_t[]){2, 1, 0}, ROWS * sizeof *ids);
    for (int stream = 0; stream < 2; stream++) {
        char *rows = fenced(ROWS * n);
        CHECK(!moves->gather_rows(&lookup, ids, 0, ROWS, ROWS, rows, stream), "n = %ld", n);
        moves->fence();
        for (int i = 0; i < ROWS; i++)
            CHECK(!memcmp(rows + i * n, ids[i] == 1 ? zeros : lookup.table + ids[i] * n, n),
                  "n = %ld, row %d", n, i);
    }
    ids[0] = fence_at_end ? ROWS : -1;
    CHECK(moves->gather_rows(&lookup, ids, 0, ROWS, ROWS, fenced(ROWS * n), 0), "id %ld", ids[0]);
}

static void check_picks(int64_t n) {
    const ck_block x = random_block(1, n), picked = random_block(1, n);
    const ck_grid src = {x.data, x.pitch, 0};
    int64_t *ids = fenced(n * sizeof *ids);
    for (int64_t i = 0; i < n; i++) ids[i] = n - 1 - i;
    const ck_picking how = {reals->size, reals->size, n, .sweep = fence_at_end ? 32 : 0};
    CHECK(!moves->pick(&how, &src, ids, 1, n, picked.data), "n = %ld", n);
    for (int64_t i = 0; i < n; i++) CHECK(AT(picked, i) == AT(x, ids[i]), "n = %ld", n);
    ids[n - 1] = fence_at_end ? n : -1;
    CHECK(moves->pick(&how, &src, ids, 1, n, picked.data), "n = %ld", n);
}

void tails(const ck_moves *tested_moves, const ck_reals *tested_reals) {
    void (*const checks[])(int64_t) = {
        check_rows,  check_columns, check_clip_and_mask, check_halves,  check_bags,
        check_top_k, check_copies,  check_quantized_bags, check_lookups, check_picks};
    moves = tested_moves, reals = tested_reals;
    for (fence_at_end = 0; fence_at_end < 2; fence_at_end++)
        for (int64_t n = 1; n <= LONGEST; n++)
            for (int i = 0; i < COUNT(checks) && !failures; i++) {
                arrays_in_use = 0;
                checks[i](n);
            }
}

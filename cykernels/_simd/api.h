/* The vector layer: what one thread does to one tile. It never allocates or starts a thread.
 *
 * moves.c and reals.c are compiled once per target, and reals.c once per working type, float or
 * double. A `void *` holds values of that type, and every step or pitch is in bytes.
 */
#ifndef CK_API_H
#define CK_API_H

#include <stdint.h>

#include "thresholds.h"

typedef enum {
    CK_F32, CK_F64, CK_F16, CK_BF16, CK_BOOL,
    CK_I8, CK_I16, CK_I32, CK_I64, CK_U8, CK_U16, CK_U32, CK_U64,
    CK_Q8, CK_Q4, /* Rows of a quantised table. */
    CK_OPAQUE     /* Can be moved, not computed with. */
} ck_format;

/* Rows of adjacent elements. `stream` asks a writer to bypass the cache. */
typedef struct {
    char *data;
    int64_t pitch, rows, cols;
    int stream;
} ck_block;

/* Elements at any two steps. */
typedef struct {
    char *data;
    int64_t row_step, col_step;
} ck_grid;

/* Note [Lines]: a line is what one reduction runs along: a row of a block or, with `across`, a
 * column. `p`, `q` and the results of a reduction hold one value a line. */
typedef enum {
    CK_SUM,        /* a */
    CK_DOT,        /* a * b */
    CK_DOT_KEPT,   /* a * b, but 0 where a is 0 */
    CK_SUM_KEPT,   /* b, but 0 where a is -inf */
    CK_EXP,        /* exp(a - p), also stored in b */
    CK_EXP_REST,   /* The same, with one place where a == p left out of the sum. */
    CK_REST        /* The same again, and nothing stored. */
} ck_term;

typedef enum {
    CK_SCALE,        /* a * p for a >= 0; what would be subnormal becomes 0 */
    CK_SHIFT,        /* (a - p) - q */
    CK_ADD,          /* a + p */
    CK_FILL,         /* s, but NaN where p is */
    CK_BLEND,        /* a * p - b * q */
    CK_SOFTMAX_GRAD, /* a * (b - p) * s, but 0 where a is 0 */
    CK_LOG_GRAD      /* (b - exp(a) * p) * s, but 0 where a is -inf */
} ck_formula;

typedef struct {
    double clip, scale;     /* clip is inf for none. */
    ck_block mask;          /* data is NULL for none. */
    int mask_is_bool;
    const int64_t *visible; /* How many columns each row keeps; NULL for all. */
} ck_adjustment;

typedef enum {
    CK_FINISH_NOTHING,
    CK_FINISH_LOG,  /* (z - p) - q */
    CK_FINISH_KEPT, /* z * q, where z holds exponentials; the new rows' then replace them. */
    CK_FINISH_EXP   /* exp(z - p) * q */
} ck_finish;

/* Rows of a result whose figures are known. */
typedef struct {
    ck_finish finish;
    ck_format format; /* Of the rows in memory: the working type or, for float, a half type. */
    ck_block z, dst;
    const void *p, *q;
    ck_block later; /* As many rows still to be summed, whose maxima are wanted. */
    void *later_maxima;
} ck_finished;

typedef struct {
    const char *table;
    int64_t pitch, rows, row_bytes;
    int64_t padding;
    int padded;
    int cached; /* So small that prefetching would only cost. */
} ck_lookup;

typedef struct {
    int64_t itemsize, id_step, bound;
    /* Where the picks touch most of a row, the next row is fetched in order, so many bytes for
     * each eight picks. `first_pick` is the place in its row of the first one. */
    int64_t sweep, first_pick;
} ck_picking;

typedef struct {
    char *target;
    int64_t end;    /* The bag's rows start where the previous bag's end. */
    double divisor;
} ck_bag;

typedef struct {
    const char **rows;
    const void *weights; /* One a row, or NULL. */
    ck_format format;
    int64_t width;
    int cached;          /* As for a lookup. */
    int maximum;         /* Take the maximum in place of the sum. */
    int update;          /* target += scale * sum, in place of target = sum / divisor. */
    double scale;
} ck_pooling;

typedef struct {
    int streams; /* Whether the target has stores that bypass the cache. */
    void (*fence)(void);
    void (*copy)(const ck_grid *dst, const ck_grid *src, int64_t rows, int64_t cols,
                 int64_t itemsize, int stream);
    void (*zero)(char *dst, int64_t bytes, int stream);
    void (*swap_bytes)(char *data, int64_t count, int64_t itemsize);
    void (*widen_ids)(const char *src, ck_format format, int64_t count, int64_t *dst);
    /* These two check each id as they use it, and return whether one was out of range. */
    int (*gather_rows)(const ck_lookup *lookup, const int64_t *ids, int64_t first, int64_t last,
                       int64_t known, char *dst, int stream);
    int (*pick)(const ck_picking *how, const ck_grid *src, const int64_t *ids, int64_t rows,
                int64_t cols, char *dst);
} ck_moves;

typedef struct {
    ck_format format;
    int64_t size, lanes;
    void (*widen)(const char *src, ck_format format, int64_t count, void *dst);
    void (*narrow)(const void *src, int64_t count, ck_format format, char *dst);
    void (*adjust)(const ck_block *x, const ck_adjustment *how, const ck_block *dst);
    void (*maxima)(const ck_block *a, int across, void *result);
    /* Meanwhile prefetches `ahead`, which has the shape of `a`: two grids for the _KEPT terms. */
    void (*sums)(ck_term term, const ck_block *a, const ck_block *b, int across, const void *p,
                 const ck_grid *ahead, void *result);
    /* sums() of rows, for CK_EXP or for the log CK_REST, which meanwhile writes out earlier rows
     * of the same shape. See Note [Relay]. */
    void (*relay)(const ck_block *a, const void *p, const ck_grid *ahead, void *result,
                  const ck_finished *earlier);
    void (*map)(ck_formula formula, const ck_block *a, const ck_block *b, int across,
                const void *p, const void *q, double s, const ck_block *dst);
    void (*reciprocals)(const void *sums, int64_t count, double of_zero, void *result);
    void (*log1p)(const void *rests, int64_t count, void *result);
    void (*settle_infinities)(void *maxima, void *logs, int64_t count, int masked);
    void (*pool)(const ck_pooling *how, const ck_bag *bags, int64_t count);
    /* `sums` holds the places from `first` on. Returns whether an index was not below `bound`. */
    int (*add_picks)(const ck_block *index, const ck_block *grad, int64_t bound, int64_t first,
                     const ck_block *sums);
    int (*quantize)(const void *row, int64_t width, ck_format format, char *dst);
    /* Keys are integers of the working type's size that order as the values do. */
    void (*key_maxima)(const ck_block *a, int is_float, void *keys);
    int64_t (*collect)(const char *src, int64_t count, int is_float, int64_t floor,
                       int64_t first_index, void *keys, int64_t *indices);
    int64_t (*keep_largest)(void *keys, int64_t *indices, int64_t count, int64_t k);
    void (*rank)(const void *keys, const int64_t *indices, int64_t count, int64_t k,
                 int64_t *ranked);
} ck_reals;

typedef struct {
    const char *name;
    const ck_moves *moves;
    const ck_reals *f32, *f64;
} ck_target;

#define CK_MAX_TARGETS 3

/* Lists the targets that this CPU can run, best first, and returns their number. */
int ck_find_targets(ck_target *found);

/* Note [Makers]: AMD's cores and Intel's want opposite things from memory, by a third or more on
 * lookups and large softmaxes. On AMD's, prefetches into the first cache queue up, plain stores
 * mix well with streaming ones, and a fill needs no streaming until it is far beyond the cache.
 * Intel's Skylake servers differ from its later ones: a core streams so slowly that a fill is half
 * as fast again with plain stores to prefetched lines.
 * These flags choose the way, and change no result. ck_find_targets() sets them. */
extern int ck_tuned_for_amd, ck_tuned_for_skylake;

#endif

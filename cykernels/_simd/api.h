/* The vector layer: what one thread does to one tile. It never allocates or starts a thread.
 *
 * copies.c is compiled once for each target, and arithmetic.c once for each target and working
 * type, float or double. Each fills a table of function pointers. Strides are in bytes.
 */
#ifndef CK_API_H
#define CK_API_H

#include <stdint.h>

typedef enum {
    CK_F32, CK_F64, CK_F16, CK_BF16, CK_BOOL,
    CK_I8, CK_I16, CK_I32, CK_I64, CK_U8, CK_U16, CK_U32, CK_U64,
    CK_Q8, CK_Q4, /* Rows of a quantised table. */
    CK_OPAQUE     /* Can be copied, but not computed with. */
} ck_format;

/* An aligned matrix of the working type, in C or Fortran order. Reductions run along its rows.
 * Tiles that are passed together have the same shape and order. */
typedef struct {
    char *data;
    int64_t n_rows, n_cols;
    int64_t stride; /* From one row to the next or, if `column_major`, one column to the next. */
    ck_format format;
    int column_major;
    int stream; /* Asks whatever writes the tile to bypass the cache. */
} ck_tile;

typedef struct {
    ck_format format;
    int64_t itemsize;
    int swapped, aligned;
} ck_dtype;

/* Whether rows have few partial cache lines, whose plain stores hold up streaming ones. */
static inline int ck_streams_well(const void *data, int64_t stride, int64_t row_bytes) {
    return row_bytes >= 2048 || ((uintptr_t)data | stride | row_bytes) % 64 == 0;
}

/* A matrix with any strides. */
typedef struct {
    char *data;
    int64_t row_stride, col_stride;
} ck_strided;

/* A table whose rows are contiguous. */
typedef struct {
    const char *data;
    int64_t n_rows, stride;
    ck_format format;
    int in_cache; /* It is so small that prefetching would only cost time. */
} ck_table;

/* Bag b has the ids from ids[starts[b]] up to ids[starts[b + 1]], and starts[0] is 0. */
typedef struct {
    const int64_t *ids, *starts;
    int64_t n_bags;
} ck_bags;

/* What turns x into the logits of a softmax. */
typedef struct {
    double clip, scale; /* clip is inf for none. */
    ck_tile mask;       /* Its data is NULL for none. */
    int mask_is_bool;
    /* Row r keeps its first n_visible[r * visible_step] - first_col columns. NULL keeps all. */
    const int64_t *n_visible;
    int64_t visible_step, first_col;
} ck_masking;

/* How values become keys: signed integers of the same size that compare as the values rank. */
typedef struct {
    int is_float;
    int64_t flip; /* The bits to invert last. */
} ck_ordering;

typedef struct {
    int can_stream; /* Whether the target has stores that bypass the cache. */
    void (*copy)(ck_strided dst, ck_strided src, int64_t n_rows, int64_t n_cols, int64_t itemsize,
                 int stream);
    void (*zero)(char *dst, int64_t n_bytes, int stream);
    void (*swap_bytes)(char *data, int64_t count, int64_t itemsize);
    /* Copies the rows of the first `count` ids, and prefetches those of the first `n_known`. The
     * id `*padding`, if there is one, gives zeros. Returns whether an id was out of range. */
    int (*gather_rows)(ck_table table, int64_t row_bytes, const int64_t *ids, int64_t count,
                       int64_t n_known, const int64_t *padding, ck_strided dst, int stream);
} ck_copies;

#define ck_real float
#define ck_key int32_t
#define ck_head ck_head32
#include "head_api.h"
#define ck_arithmetic ck_arithmetic32
#include "arithmetic_api.h"

#define ck_real double
#define ck_key int64_t
#define ck_head ck_head64
#include "head_api.h"
#define ck_arithmetic ck_arithmetic64
#include "arithmetic_api.h"

typedef struct {
    const char *name;
    const ck_copies *copies;
    const ck_arithmetic32 *f32;
    const ck_arithmetic64 *f64;
    const ck_head32 *head32;
    const ck_head64 *head64;
} ck_target;

#define CK_MAX_TARGETS 3

/* Lists the targets that this CPU can run, best first, and returns their number. */
int ck_find_targets(ck_target *found);

/* Vendors' memory systems differ, by a third or more on lookups and large softmaxes. These
 * choices follow the CPU, and change no result. */
typedef struct {
    const char *name;
    /* On AMD's cores, prefetches into L1 queue up. */
    int prefetch_to_l2;
    /* A core of Intel's Skylake servers streams slowly. It fills memory 1.5 times as fast with
     * plain stores to prefetched lines. */
    int avoid_streaming;
    /* A result is streamed when the bytes written and read together reach this.
     * Measured on copies and fills of 1 to 128 MB. */
    int64_t stream_traffic;
} ck_tuning;

#define CK_N_TUNINGS 3
extern const ck_tuning ck_tunings[CK_N_TUNINGS];
extern ck_tuning ck_active_tuning; /* ck_find_targets() sets it. */

#endif

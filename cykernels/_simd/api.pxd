# The one door to the vector layer. api.h documents it.
from libc.stdint cimport int64_t


cdef extern from "api.h" nogil:
    enum:
        CK_THREAD_WORK, CK_SHARE_WORK, CK_FRESH_CREDIT, CK_MOST_CREDIT, CK_PAUSE_PER_LOSS
        CK_LONGEST_PAUSE, CK_UNPAUSED_WORK
        CK_POOLED_BYTES, CK_STREAM_RESULT, CK_STREAM_TRAFFIC, CK_STREAM_ROW
        CK_AMD_STREAM_TRAFFIC, CK_AMD_READ_WEIGHT, CK_NARROW_ROW
        CK_TILE_BYTES, CK_KEPT_BYTES, CK_STRIP_BYTES, CK_MOST_PIECES, CK_ID_BATCH
        CK_LANE_ROW, CK_LANE_ROW_FLOAT, CK_LANE_ROW_AVX2, CK_RELAY_HALF_ROW
        CK_STAGED_ROWS_BYTES, CK_CACHED_TABLE, CK_PASSING_STRIP_BYTES, CK_RANK_COUNT
        CK_RELAY_STRIPS, CK_AHEAD_BYTES
        CK_MAX_TARGETS

    ctypedef enum ck_format:
        CK_F32, CK_F64, CK_F16, CK_BF16, CK_BOOL
        CK_I8, CK_I16, CK_I32, CK_I64, CK_U8, CK_U16, CK_U32, CK_U64
        CK_Q8, CK_Q4, CK_OPAQUE

    ctypedef enum ck_term:
        CK_SUM, CK_DOT, CK_DOT_KEPT, CK_SUM_KEPT, CK_EXP, CK_EXP_REST, CK_REST

    ctypedef enum ck_formula:
        CK_SCALE, CK_SHIFT, CK_ADD, CK_FILL, CK_BLEND, CK_SOFTMAX_GRAD, CK_LOG_GRAD

    ctypedef struct ck_block:
        char *data
        int64_t pitch, rows, cols
        bint stream

    ctypedef struct ck_grid:
        char *data
        int64_t row_step, col_step

    ctypedef struct ck_adjustment:
        double clip, scale
        ck_block mask
        bint mask_is_bool
        const int64_t *visible

    ctypedef enum ck_finish:
        CK_FINISH_NOTHING, CK_FINISH_LOG, CK_FINISH_KEPT, CK_FINISH_EXP

    ctypedef struct ck_finished:
        ck_finish finish
        ck_format format
        ck_block z, dst, later
        void *later_maxima
        const void *p
        const void *q

    ctypedef struct ck_lookup:
        const char *table
        int64_t pitch, rows, row_bytes, padding
        bint padded, cached

    ctypedef struct ck_picking:
        int64_t itemsize, id_step, bound, sweep, first_pick

    ctypedef struct ck_bag:
        char *target
        int64_t end
        double divisor

    ctypedef struct ck_pooling:
        const char **rows
        const void *weights
        ck_format format
        int64_t width
        bint cached, maximum, update
        double scale

    ctypedef struct ck_moves:
        bint streams
        void (*fence)() noexcept nogil
        void (*copy)(
            const ck_grid *dst, const ck_grid *src, int64_t rows, int64_t cols, int64_t itemsize,
            bint stream
        ) noexcept nogil
        void (*zero)(char *dst, int64_t size, bint stream) noexcept nogil
        void (*swap_bytes)(char *data, int64_t count, int64_t itemsize) noexcept nogil
        void (*widen_ids)(
            const char *src, ck_format format, int64_t count, int64_t *dst
        ) noexcept nogil
        bint (*gather_rows)(
            const ck_lookup *lookup, const int64_t *ids, int64_t first, int64_t last,
            int64_t known, char *dst, bint stream
        ) noexcept nogil
        bint (*pick)(
            const ck_picking *how, const ck_grid *src, const int64_t *ids, int64_t rows,
            int64_t cols, char *dst
        ) noexcept nogil

    ctypedef struct ck_reals:
        ck_format format
        int64_t size, lanes
        void (*widen)(const char *src, ck_format format, int64_t count, void *dst) noexcept nogil
        void (*narrow)(const void *src, int64_t count, ck_format format, char *dst) noexcept nogil
        void (*adjust)(
            const ck_block *x, const ck_adjustment *how, const ck_block *dst
        ) noexcept nogil
        void (*maxima)(const ck_block *a, bint across, void *result) noexcept nogil
        void (*sums)(
            ck_term term, const ck_block *a, const ck_block *b, bint across, const void *p,
            const ck_grid *ahead, void *result
        ) noexcept nogil
        void (*relay)(
            const ck_block *a, const void *p, const ck_grid *ahead, void *result,
            const ck_finished *earlier
        ) noexcept nogil
        void (*map)(
            ck_formula formula, const ck_block *a, const ck_block *b, bint across, const void *p,
            const void *q, double s, const ck_block *dst
        ) noexcept nogil
        void (*reciprocals)(
            const void *sums, int64_t count, double of_zero, void *result
        ) noexcept nogil
        void (*log1p)(const void *rests, int64_t count, void *result) noexcept nogil
        void (*settle_infinities)(
            void *maxima, void *logs, int64_t count, bint masked
        ) noexcept nogil
        void (*pool)(const ck_pooling *how, const ck_bag *bags, int64_t count) noexcept nogil
        bint (*add_picks)(
            const ck_block *index, const ck_block *grad, int64_t bound, int64_t first,
            const ck_block *sums
        ) noexcept nogil
        bint (*quantize)(const void *row, int64_t width, ck_format format, char *dst) noexcept nogil
        void (*key_maxima)(const ck_block *a, bint is_float, void *keys) noexcept nogil
        int64_t (*collect)(
            const char *src, int64_t count, bint is_float, int64_t floor, int64_t first_index,
            void *keys, int64_t *indices
        ) noexcept nogil
        int64_t (*keep_largest)(
            void *keys, int64_t *indices, int64_t count, int64_t k
        ) noexcept nogil
        void (*rank)(
            const void *keys, const int64_t *indices, int64_t count, int64_t k, int64_t *ranked
        ) noexcept nogil

    ctypedef struct ck_target:
        const char *name
        const ck_moves *moves
        const ck_reals *f32
        const ck_reals *f64

    int ck_find_targets(ck_target *found)

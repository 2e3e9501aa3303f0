# The declarations of api.h. Kernels take their types from here, and their functions from api.pxd.
from libc.stdint cimport int64_t, uintptr_t


cdef extern from "api.h" nogil:
    enum:
        CK_MAX_TARGETS, CK_N_TUNINGS, CK_INSERTION_MAX_K, CK_MAX_RANKED

    const double CK_MAGNIFICATION

    ctypedef enum Format "ck_format":
        CK_F32, CK_F64, CK_F16, CK_BF16, CK_BOOL
        CK_I8, CK_I16, CK_I32, CK_I64, CK_U8, CK_U16, CK_U32, CK_U64
        CK_Q8, CK_Q4, CK_OPAQUE

    ctypedef struct Tile "ck_tile":
        char *data
        int64_t n_rows, n_cols, stride
        Format format
        bint column_major, stream

    ctypedef struct Dtype "ck_dtype":
        Format format
        int64_t itemsize
        bint swapped, aligned

    bint streams_well "ck_streams_well"(const void *data, int64_t stride, int64_t row_bytes)

    ctypedef struct Strided "ck_strided":
        char *data
        int64_t row_stride, col_stride

    ctypedef struct Table "ck_table":
        const char *data
        int64_t n_rows, stride
        Format format
        bint in_cache

    ctypedef struct BagBatch "ck_bags":
        const int64_t *ids
        const int64_t *starts
        int64_t n_bags

    ctypedef struct Masking "ck_masking":
        double clip, scale
        Tile mask
        bint mask_is_bool
        const int64_t *n_visible
        int64_t visible_step, first_col

    ctypedef struct Ordering "ck_ordering":
        bint is_float
        int64_t flip

    ctypedef struct Copies "ck_copies":
        bint can_stream
        void (*copy)(Strided, Strided, int64_t, int64_t, int64_t, bint) noexcept nogil
        void (*zero)(char *, int64_t, bint) noexcept nogil
        void (*swap_bytes)(char *, int64_t, int64_t) noexcept nogil
        bint (*gather_rows)(
            Table, int64_t, const int64_t *, int64_t, int64_t, const int64_t *, Strided, bint
        ) noexcept nogil

    # This stands for both of C's tables, whose pointers to values are to float or to double.
    ctypedef struct Arithmetic:
        int lanes
        void (*pack)(Strided, const Dtype *, Tile) noexcept nogil
        void (*unpack)(Tile, Strided, const Dtype *, bint) noexcept nogil
        bint (*quantize)(const void *, int64_t, Format, char *) noexcept nogil
        void (*row_max)(Tile, void *) noexcept nogil
        void (*row_sum)(Tile, void *) noexcept nogil
        void (*row_dot)(Tile, Tile, void *) noexcept nogil
        void (*row_exp_sum)(Tile, const void *, Tile, Strided, void *) noexcept nogil
        void (*row_exp_sum_minus_one)(Tile, const void *, Tile, Strided, void *) noexcept nogil
        void (*merge_exp_sums)(Tile, Tile, Tile, void *, void *) noexcept nogil
        void (*merge_exp_sums_minus_one)(Tile, Tile, Tile, void *, void *) noexcept nogil
        void (*row_dot_nonzero)(Tile, Tile, void *) noexcept nogil
        void (*row_sum_unmasked)(Tile, Tile, void *) noexcept nogil
        void (*reciprocal)(const void *, int64_t, double, void *) noexcept nogil
        void (*add_log1p)(const void *, const void *, int64_t, void *) noexcept nogil
        void (*log_normalizers)(void *, const void *, int64_t, bint, void *) noexcept nogil
        void (*clip_scale_mask)(Tile, const Masking *, Tile) noexcept nogil
        bint (*split_subnormals)(Tile, Tile, Tile) noexcept nogil
        void (*row_scale)(Tile, const void *, Tile) noexcept nogil
        void (*row_shift)(Tile, const void *, const void *, Tile) noexcept nogil
        void (*row_fill)(double, const void *, Tile) noexcept nogil
        void (*row_scaled_difference)(Tile, const void *, Tile, const void *, Tile) noexcept nogil
        void (*row_softmax_grad)(Tile, Tile, const void *, double, Tile) noexcept nogil
        void (*row_log_softmax_grad)(Tile, Tile, const void *, double, Tile) noexcept nogil
        bint (*bag_sum)(Table, BagBatch, const void *, const void *, Tile) noexcept nogil
        bint (*bag_max)(Table, BagBatch, Tile) noexcept nogil
        void (*add_to_rows)(Tile, double, const int64_t *, char *, int64_t) noexcept nogil
        void (*row_max_keys)(Tile, Ordering, void *) noexcept nogil
        int64_t (*list_candidates)(
            const char *, int64_t, Ordering, int64_t, void *, int64_t *, void *
        ) noexcept nogil
        int64_t (*keys_at_least)(
            const char *, int64_t, Ordering, int64_t, int64_t, void *, int64_t *
        ) noexcept nogil
        int64_t (*keep_largest)(void *, int64_t *, int64_t, int64_t) noexcept nogil
        bint (*rank_keys)(const void *, int64_t, int64_t *, void *) noexcept nogil
        void (*row_top_k_by_insertion)(Tile, Ordering, int64_t, void *) noexcept nogil

    enum:
        CK_SORTED_CANDIDATES, CK_CANDIDATES_SLACK
        CK_SAMPLING_SLACK, CK_BAD_LOGIT, CK_NOTHING_TO_DRAW

    int64_t CK_LIST_CAPACITY(int64_t k)

    ctypedef struct Rows "ck_rows":
        const char *data
        int64_t n_rows, n_cols, stride
        Format format

    ctypedef struct Candidates "ck_candidates":
        void *keys
        int64_t *rows
        int64_t k, count, bar, n_inserted

    ctypedef struct LogSumExp "ck_logsumexp":
        double max, sum

    ctypedef struct Gaps "ck_gaps":
        double top, gaps, weight

    ctypedef struct ScaledSums "ck_scaled_sums":
        double squares, dot

    ctypedef struct Sampling "ck_sampling":
        double temperature, top_k, top_p, min_p

    # This stands for both of C's tables, whose pointers to values are to float or to double.
    ctypedef struct Head:
        int64_t lanes, panel_rows
        int64_t (*arranged_length)(Format, int64_t) noexcept nogil
        bint (*arrange_query)(const void *, int64_t, Format, bint, void *) noexcept nogil
        void (*score_rows)(
            const void *, int64_t, const Rows *, bint, void *, int64_t
        ) noexcept nogil
        bint (*invert_norms)(void *, int64_t, void *) noexcept nogil
        int (*take_roots)(void *, int64_t, const Candidates *, void *) noexcept nogil
        void (*add_scaled_sums)(
            const void *, const Rows *, bint, double, ScaledSums *
        ) noexcept nogil
        void (*normalize)(const void *, int64_t, void *) noexcept nogil
        void (*raise_bar)(Candidates *, const Candidates *) noexcept nogil
        void (*pack_panels)(const Rows *, void *) noexcept nogil
        void (*pack_columns)(const char *, int64_t, int64_t, int64_t, void *) noexcept nogil
        void (*score_panels)(
            const Rows *, const void *, int64_t, bint, uintptr_t, int64_t, void *, int64_t
        ) noexcept nogil
        void (*add)(void *, const void *, int64_t) noexcept nogil
        void (*to_cosines)(void *, const void *, int64_t) noexcept nogil
        void (*update_gaps)(const void *, const void *, int64_t, double, Gaps *) noexcept nogil
        void (*update_logsumexp)(const void *, int64_t, LogSumExp *) noexcept nogil
        int64_t (*offer_scores)(
            Candidates *, const void *, int64_t, int64_t, const char *, int64_t
        ) noexcept nogil
        void (*read_candidates)(
            const Candidates *, const int64_t *, void *, int64_t *
        ) noexcept nogil
        double (*largest_logit)(const void *, int64_t) noexcept nogil
        int64_t (*find_first)(const void *, int64_t, double) noexcept nogil
        double (*list_top_k)(
            const void *, int64_t *, int64_t, void *, int64_t *, void *
        ) noexcept nogil
        double (*weigh)(const void *, int64_t, double, double, void *) noexcept nogil
        void (*keep_top_p)(
            const void *, int64_t, double, double, double, double, void *, void *
        ) noexcept nogil
        void (*keep_min_p)(void *, int64_t, double) noexcept nogil
        int64_t (*draw)(const void *, int64_t, double) noexcept nogil
        void (*sample_short_rows)(
            const Rows *, const Sampling *, int64_t, const double *, int64_t *, int64_t, void *
        ) noexcept nogil

    ctypedef struct Target "ck_target":
        const char *name
        const Copies *copies
        const Arithmetic *f32
        const Arithmetic *f64
        const Head *head32
        const Head *head64

    ctypedef struct Tuning "ck_tuning":
        const char *name
        int64_t stream_traffic

    int ck_find_targets(Target *found)

/* Every size that was chosen by measurement, with the kind of work that chose it. */
#ifndef CK_THRESHOLDS_H
#define CK_THRESHOLDS_H

enum {
    /* Threads. Times are in nanoseconds. */
    CK_THREAD_WORK = 6000,       /* Least work worth a thread: softmax of 16..64 x 1000. */
    CK_SHARE_WORK = 150000,      /* Work claimed at once, so that a slow core takes less. */
    CK_FRESH_CREDIT = 300000,    /* Covers waking a thread: softmax of 1 x 151936. */
    CK_MOST_CREDIT = 3000000,    /* Rides out a stray delay, but not a fight with BLAS. */
    CK_PAUSE_PER_LOSS = 50,      /* At most. A fight then costs 2%: attention on 256 tokens. */
    CK_LONGEST_PAUSE = 500000000,
    CK_UNPAUSED_WORK = 20000000, /* Outlasts a time slice, so threads pay even in a fight. */

    /* Memory. Sizes are in bytes. */
    CK_POOLED_BYTES = 128 << 10, /* From here malloc may hand out fresh pages. */
    CK_STREAM_RESULT = 4 << 20,  /* A smaller result is better left in the cache. */
    CK_STREAM_TRAFFIC = 14 << 20, /* Read plus written: copies and fills of 1..128 MB. */
    CK_AMD_STREAM_TRAFFIC = 44 << 20, /* The same on AMD, where a byte read ... */
    CK_AMD_READ_WEIGHT = 3,      /* ... counts so many times. */
    CK_STREAM_ROW = 2048,        /* Shorter unaligned rows are staged: embedding, width 100. */
    CK_NARROW_ROW = 256,         /* Reading these does not count: embedding in 4M x 32. */
    CK_ALIGNED_ROW = 1024,       /* Shorter rows are not worth aligning: the same. */

    /* Tiles. */
    CK_TILE_BYTES = 16 << 10,    /* A few fit in the first cache: softmax of 256 x 1000. */
    CK_KEPT_BYTES = 2 << 20,     /* Longer lines compute exp twice: softmax of 8 x 1000000. */
    CK_STRIP_BYTES = 512 << 10,  /* Columns visited twice stay in cache: 1000 x 4096, axis 0. */
    CK_PASSING_STRIP_BYTES = 512 << 10, /* A piece's: wide is faster, as in 16384 x 768. */
    CK_RELAY_STRIPS = 16,        /* A thread's first and last strip gain nothing from it. */
    CK_RELAY_HALF_ROW = 64,      /* In elements: softmax of float16, n x 10..2048. */
    CK_MOST_PIECES = 1024,
    CK_LANE_ROW = 4,             /* Rows this short get a lane each: softmax of n x 2..33. */
    CK_LANE_ROW_FLOAT = 7,       /* The same for float32, which is quick to transpose, ... */
    CK_LANE_ROW_AVX2 = 15,       /* ... and where a part of a vector is slow to load and store. */
    CK_WIDE_SUM = 2048,          /* Wider rows are added up in turn: expand_grad to 20..5000. */
    CK_SHORT_ROW_VECTORS = 14,   /* Shorter rows go side by side: softmax of n x 5..257. */
    CK_ID_BATCH = 2048,
    CK_STAGED_ROWS_BYTES = 128 << 10,

    /* Prefetch distances: lookups and bags in tables of 4M x 32 and 50257 x 768. */
    CK_CACHED_TABLE = 512 << 10, /* Needs none: bags in 1000 x 64. */
    CK_AHEAD_BYTES = 4096,
    CK_WRITE_AHEAD = 8192,       /* Of the result: expand of a mask to 24 MB. */
    CK_SKYLAKE_WRITE_AHEAD = 2048, /* In place of streaming: fills and softmaxes of 8..100 MB. */
    CK_AHEAD_ROWS = 16,
    CK_FAR_FACTOR = 4,
    CK_AHEAD_TARGETS = 8,
    CK_BAND_ROWS = 8,            /* Wide rows pooled at a time: bags in 30522 x 256. */

    CK_RANK_COUNT = 128          /* Longer lists are sorted by radix: top_k with k of 10..1000. */
};

#endif

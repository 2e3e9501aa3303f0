/* Rows of a table by id. */

INLINE int gather(const ck_lookup lookup, int64_t bytes, const int64_t *ids, int64_t first,
                  int64_t last, int64_t known, char *dst, int stream, int prefetching) {
    const int64_t ahead = rows_ahead(bytes);
    for (int64_t i = first; i < last; i++, dst += bytes) {
        const int64_t id = read_once(ids + i);
        const char *next = NULL;
        if (prefetching) {
            const uint64_t far = ids[least(i + CK_FAR_FACTOR * ahead, known - 1)];
            const uint64_t near = ids[least(i + ahead, known - 1)];
            prefetch_far(lookup.table, far * lookup.pitch);
            next = (const char *)((uintptr_t)lookup.table + near * lookup.pitch);
        }
        if (__builtin_expect(id == lookup.padding && lookup.padded, 0)) {
            zero(dst, bytes, stream);
        } else if ((uint64_t)id >= (uint64_t)lookup.rows) {
            return 1;
        } else if (stream || bytes >= CK_ALIGNED_ROW) {
            copy_lines(dst, lookup.table + id * lookup.pitch, bytes, stream, prefetching, next);
        } else {
            if (prefetching && bytes > 8) {
                for (int64_t at = 0; at < bytes; at += CACHE_LINE) prefetch(next, at);
                prefetch(next, bytes - 1);
            }
            copy_bytes(dst, lookup.table + id * lookup.pitch, bytes);
        }
    }
    return 0;
}

/* Copies the rows of ids[first:last], and prefetches those of ids up to `known`. */
static int gather_rows(const ck_lookup *lookup, const int64_t *ids, int64_t first, int64_t last,
                       int64_t known, char *dst, int stream) {
    if (stream) return gather(*lookup, lookup->row_bytes, ids, first, last, known, dst, 1, 1);
#define GATHER(bytes)                                                                     \
    return lookup->cached ? gather(*lookup, bytes, ids, first, last, known, dst, 0, 0)    \
                          : gather(*lookup, bytes, ids, first, last, known, dst, 0, 1)
    BY_SIZE(lookup->row_bytes, GATHER)
}

/* Rows of a table by id. */

/* Another thread may be rewriting the ids, so the one that is checked must be the one used. */
INLINE int64_t read_once(const int64_t *id) { return *(const volatile int64_t *)id; }

INLINE int gather(const ck_lookup lookup, int64_t bytes, const int64_t *ids, int64_t first,
                  int64_t last, int64_t known, char *dst, int stream) {
    const int64_t ahead = least(CK_AHEAD_ROWS, 1 + CK_AHEAD_BYTES / bytes);
    for (int64_t i = first; i < last; i++, dst += bytes) {
        const int64_t id = read_once(ids + i);
        const uint64_t next = (uint64_t)ids[least(i + ahead, known - 1)] * lookup.pitch;
        const int64_t far = least(i + CK_FAR_FACTOR * ahead, known - 1);
        prefetch_far(lookup.table, (uint64_t)ids[far] * lookup.pitch);
        if (id == lookup.padding && lookup.padded) {
            zero(dst, bytes, stream);
        } else if ((uint64_t)id >= (uint64_t)lookup.rows) {
            return 1;
        } else if (bytes < CACHE_LINE) {
            if (!__builtin_constant_p(bytes)) prefetch(lookup.table, next + bytes - 1);
            copy_bytes(dst, lookup.table + id * lookup.pitch, bytes);
        } else {
            copy_lines(dst, lookup.table + id * lookup.pitch, bytes, stream, 1,
                       (const char *)((uintptr_t)lookup.table + next));
        }
    }
    return 0;
}

/* Copies the rows of ids[first:last], and prefetches those of ids up to `known`. */
static int gather_rows(const ck_lookup *lookup, const int64_t *ids, int64_t first, int64_t last,
                       int64_t known, char *dst, int stream) {
    if (stream) return gather(*lookup, lookup->row_bytes, ids, first, last, known, dst, 1);
#define GATHER(bytes) return gather(*lookup, bytes, ids, first, last, known, dst, 0)
    BY_SIZE(lookup->row_bytes, GATHER)
}

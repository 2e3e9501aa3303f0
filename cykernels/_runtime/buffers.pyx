"""Memory for results and workspaces.

Touching a fresh page costs more than a kernel spends on it, so large buffers that were freed
wait in a bounded cache. The cache has a list for each size class, so no call walks through it.
"""

import os

from libc.stdint cimport uint64_t, uintptr_t
from libc.stdlib cimport free, malloc

from cykernels._runtime cimport system
from cykernels._runtime.red_zones cimport RED_ZONE, add_red_zone, clear_red_zones

cdef enum:
    CACHE_LINE = 64
    HUGE_PAGE = 2 << 20
    CLASSES_PER_DOUBLING = 8
    N_CLASSES = CLASSES_PER_DOUBLING * 45  # Up to 2**62 bytes.
    LARGER_CLASSES_TRIED = 4  # So a reused buffer is at most about half as large again as needed.

cdef struct Header:  # Stands just before a buffer's data.
    void *start
    size_t mapped  # 0 for memory from malloc.
    size_t size
    int size_class
    uint64_t freed_at
    Header *newer
    Header *older

cdef struct FreeList:
    Header *newest
    Header *oldest

cdef FreeList cache[N_CLASSES]
cdef Header *still_mapped = NULL  # Buffers that munmap refused.
cdef size_t cached_bytes = 0, limit = 256 << 20
cdef uint64_t n_freed = 0
cdef size_t page = system.page_size()
cdef bint use_huge_pages = (
    system.HAS_HUGE_PAGES and int(os.environ.get("NUMPY_MADVISE_HUGEPAGE", "1")) != 0
)
cdef system.Mutex cache_mutex


cdef void lock_cache() noexcept nogil:
    system.lock(&cache_mutex)


cdef void unlock_cache() noexcept nogil:
    system.unlock(&cache_mutex)


system.init_mutex(&cache_mutex)
system.at_fork(lock_cache, unlock_cache, unlock_cache)


cdef inline size_t round_up(size_t size, size_t unit) noexcept nogil:
    return (size + unit - 1) // unit * unit


cdef inline size_t capacity_of(int size_class) noexcept nogil:
    cdef size_t doubling = (<size_t>MIN_CACHED_BYTES) << (size_class // CLASSES_PER_DOUBLING)
    return doubling + doubling // CLASSES_PER_DOUBLING * (size_class % CLASSES_PER_DOUBLING)


cdef int class_of(size_t size) noexcept nogil:
    """The first size class that can hold `size`, or N_CLASSES."""
    cdef int low = 0, high = N_CLASSES, middle
    while low < high:
        middle = (low + high) // 2
        if capacity_of(middle) < size:
            low = middle + 1
        else:
            high = middle
    return low


cdef void unlink(Header *header) noexcept nogil:
    global cached_bytes
    if header.newer:
        header.newer.older = header.older
    else:
        cache[header.size_class].newest = header.older
    if header.older:
        header.older.newer = header.newer
    else:
        cache[header.size_class].oldest = header.newer
    cached_bytes -= capacity_of(header.size_class)


cdef Header *reuse(int size_class) noexcept nogil:
    """Take the newest buffer that fits, as the likeliest to be in cache."""
    cdef Header *found = NULL
    cdef int each
    lock_cache()
    for each in range(size_class, min(size_class + LARGER_CLASSES_TRIED + 1, <int>N_CLASSES)):
        if cache[each].newest and (not found or cache[each].newest.freed_at > found.freed_at):
            found = cache[each].newest
    if found:
        unlink(found)
    unlock_cache()
    return found


cdef Header *evict(size_t max_bytes) noexcept nogil:
    """Take the oldest buffer, if the cache holds more than `max_bytes`."""
    cdef Header *found = NULL
    cdef int each
    lock_cache()
    if cached_bytes > max_bytes:
        for each in range(N_CLASSES):
            if cache[each].oldest and (not found or cache[each].oldest.freed_at < found.freed_at):
                found = cache[each].oldest
        unlink(found)
    unlock_cache()
    return found


cdef bint unmap(Header *header) noexcept nogil:
    """munmap fails if it must split a mapping and the process has as many as it may have. Then
    this releases the pages, and keeps the addresses for a later try."""
    global still_mapped
    if system.unmap_pages(header.start, header.mapped):
        return True
    system.discard_pages(header + 1, capacity_of(header.size_class))
    lock_cache()
    header.older, still_mapped = still_mapped, header
    unlock_cache()
    return False


cdef void trim(size_t max_bytes) noexcept nogil:
    global still_mapped
    cdef Header *header = evict(max_bytes)
    while header:
        unmap(header)
        header = evict(max_bytes)
    while True:
        lock_cache()
        header = still_mapped
        if header:
            still_mapped = header.older
        unlock_cache()
        if not header or not unmap(header):
            return


cdef Header *map_fresh(size_t size, int size_class) noexcept nogil:
    # Only huge pages that the data fills are asked for. The header has a small page before them.
    cdef bint huge = use_huge_pages and size >= 2 * HUGE_PAGE
    cdef size_t alignment = <size_t>HUGE_PAGE if huge else page
    cdef size_t mapped = round_up(capacity_of(size_class), page) + alignment
    cdef void *start = system.map_pages(mapped)
    if not start:
        return NULL
    cdef Header *header = <Header *>round_up(<uintptr_t>start + page, alignment) - 1
    if huge:
        system.advise_huge_pages(header + 1, size - size % HUGE_PAGE)
    header.start, header.mapped, header.size_class = start, mapped, size_class
    return header


cdef Header *obtain(size_t size) noexcept nogil:
    cdef Header *header
    cdef void *start
    if size < MIN_CACHED_BYTES:
        start = malloc(size + sizeof(Header) + CACHE_LINE)
        if not start:
            return NULL
        header = <Header *>round_up(<uintptr_t>start + sizeof(Header), CACHE_LINE) - 1
        header.start, header.mapped = start, 0
        return header
    cdef int size_class = class_of(size)
    if size_class == N_CLASSES:
        return NULL
    header = reuse(size_class)
    if not header:
        header = map_fresh(size, size_class)
    if not header:
        trim(0)
        header = map_fresh(size, size_class)
    return header


cdef void *allocate(size_t size) noexcept nogil:
    """Memory that is aligned to a cache line, or NULL."""
    cdef Header *header = obtain(size + RED_ZONE)
    if not header:
        return NULL
    header.size = size
    add_red_zone(<char *>(header + 1) + size)
    return header + 1


cdef size_t size_of(void *data) noexcept nogil:
    return (<Header *>data - 1).size


cdef void deallocate(void *data) noexcept nogil:
    global n_freed, cached_bytes
    if not data:
        return
    cdef Header *header = <Header *>data - 1
    clear_red_zones(data, header.size + RED_ZONE)
    if not header.mapped:
        free(header.start)
        return
    if capacity_of(header.size_class) > limit:
        unmap(header)
        return
    cdef FreeList *same_size = &cache[header.size_class]
    lock_cache()
    n_freed += 1
    header.freed_at, header.newer, header.older = n_freed, NULL, same_size.newest
    if same_size.newest:
        same_size.newest.newer = header
    else:
        same_size.oldest = header
    same_size.newest = header
    cached_bytes += capacity_of(header.size_class)
    unlock_cache()
    trim(limit)


def set_limit(size_t nbytes):
    global limit
    limit = nbytes
    trim(limit)


def release_all():
    trim(0)


def cache_state():
    """The bytes that wait in the cache, and their limit."""
    return cached_bytes, limit

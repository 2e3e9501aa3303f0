"""Memory for results and scratch.

Touching a fresh page costs more than a kernel spends on it, so large buffers that were freed
wait in a bounded pool. Results come from it through NumPy's allocator hook (NEP 49), which
leaves them ordinary arrays that own their data.
"""

cimport numpy as cnp
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_INCREF
from libc.stdint cimport uintptr_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset, strcpy
from posix.mman cimport MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE, mmap, munmap

from cykernels._runtime.red_zones cimport RED_ZONE, add_red_zone, clear_red_zones
from cykernels._simd.api cimport CK_POOLED_BYTES

cnp.import_array()


cdef extern from * nogil:
    """
    #include <pthread.h>
    #include <sys/mman.h>
    static pthread_mutex_t pool_mutex = PTHREAD_MUTEX_INITIALIZER;
    static void lock_pool(void) { pthread_mutex_lock(&pool_mutex); }
    static void unlock_pool(void) { pthread_mutex_unlock(&pool_mutex); }
    #define hold_pool_across_fork() pthread_atfork(lock_pool, unlock_pool, unlock_pool)
    #ifdef MADV_HUGEPAGE
    #define advise_huge_pages(start, size) madvise(start, size, MADV_HUGEPAGE)
    #else
    #define advise_huge_pages(start, size) 0
    #endif
    """
    void lock_pool()
    void unlock_pool()
    int hold_pool_across_fork()
    int advise_huge_pages(void *start, size_t size)

cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyDataMemAllocator:
        void *(*malloc)(void *, size_t) noexcept nogil
        void *(*calloc)(void *, size_t, size_t) noexcept nogil
        void *(*realloc)(void *, void *, size_t) noexcept nogil
        void (*free)(void *, void *, size_t) noexcept nogil

    ctypedef struct PyDataMem_Handler:
        char name[127]
        unsigned char version
        PyDataMemAllocator allocator

    object PyDataMem_SetHandler(object handler)
    object PyArray_Empty(int ndim, cnp.npy_intp *shape, cnp.dtype dtype, int fortran)

cdef enum:
    ALIGNMENT = 64
    PAGE = 4096
    HUGE_PAGE = 2 << 20

cdef struct Header:  # Stands just before a buffer's data.
    void *start
    size_t capacity
    size_t mapped  # 0 for memory from malloc.
    Header *older

cdef Header *newest = NULL
cdef size_t pooled_bytes = 0, limit = 256 << 20


cdef inline Header *header_of(void *data) noexcept nogil:
    return <Header *>data - 1


cdef inline size_t round_up(size_t size, size_t unit) noexcept nogil:
    return (size + unit - 1) // unit * unit


cdef Header *reuse(size_t size) noexcept nogil:
    """Unlink the newest buffer, so the likeliest to be in cache, that wastes at most a third."""
    global pooled_bytes
    cdef Header **link = &newest
    lock_pool()
    while link[0] and not size <= link[0].capacity <= size + size // 2:
        link = &link[0].older
    cdef Header *found = link[0]
    if found:
        link[0] = found.older
        pooled_bytes -= found.mapped
    unlock_pool()
    return found


cdef void trim(size_t most) noexcept nogil:
    """Release the oldest buffers until `most` bytes are left."""
    global pooled_bytes
    cdef Header **link = &newest
    cdef Header *released = NULL
    cdef Header *header
    lock_pool()
    if pooled_bytes > most:
        pooled_bytes = 0
        while pooled_bytes + link[0].mapped <= most:
            pooled_bytes += link[0].mapped
            link = &link[0].older
        released, link[0] = link[0], NULL
    unlock_pool()
    while released:
        header, released = released, released.older
        munmap(header.start, header.mapped)


cdef Header *map_fresh(size_t size) noexcept nogil:
    cdef size_t mapped = round_up(size + PAGE, HUGE_PAGE if size >= 2 * HUGE_PAGE else PAGE)
    cdef char *start = <char *>mmap(
        NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0
    )
    if start == MAP_FAILED:
        return NULL
    advise_huge_pages(start, mapped)
    header_of(start + PAGE)[0] = Header(start, mapped - PAGE, mapped, NULL)
    return header_of(start + PAGE)


cdef Header *obtain(size_t size) noexcept nogil:
    cdef Header *header
    cdef void *start
    if size < CK_POOLED_BYTES:
        start = malloc(size + sizeof(Header) + ALIGNMENT)
        if not start:
            return NULL
        header = header_of(<void *>round_up(<uintptr_t>start + sizeof(Header), ALIGNMENT))
        header[0] = Header(start, size, 0, NULL)
        return header
    header = reuse(size)
    if not header:
        header = map_fresh(size)
    if not header:
        trim(0)
        header = map_fresh(size)
    return header


cdef void *take(size_t size) noexcept nogil:
    """Memory aligned to a cache line, or NULL."""
    cdef Header *header = obtain(size + RED_ZONE)
    if not header:
        return NULL
    add_red_zone(<char *>(header + 1) + size)
    return header + 1


cdef void give_back(void *data) noexcept nogil:
    global newest, pooled_bytes
    if not data:
        return
    cdef Header *header = header_of(data)
    clear_red_zones(data, header.capacity)
    if not header.mapped:
        free(header.start)
    elif header.mapped > limit:
        munmap(header.start, header.mapped)
    else:
        lock_pool()
        header.older, newest = newest, header
        pooled_bytes += header.mapped
        unlock_pool()
        trim(limit)


cdef void *numpy_malloc(void *_context, size_t size) noexcept nogil:
    return take(size)


cdef void *numpy_calloc(void *_context, size_t count, size_t itemsize) noexcept nogil:
    cdef void *data = take(count * itemsize)
    return memset(data, 0, count * itemsize) if data else NULL


cdef void *numpy_realloc(void *_context, void *old, size_t size) noexcept nogil:
    cdef void *data = take(size)
    if data and old:
        clear_red_zones(old, header_of(old).capacity)
        memcpy(data, old, min(size, header_of(old).capacity))
        give_back(old)
    return data


cdef void numpy_free(void *_context, void *data, size_t _size) noexcept nogil:
    give_back(data)


cdef PyDataMem_Handler handler
strcpy(handler.name, "cykernels")
handler.version = 1
handler.allocator = PyDataMemAllocator(numpy_malloc, numpy_calloc, numpy_realloc, numpy_free)
cdef object handler_capsule = PyCapsule_New(&handler, "mem_handler", NULL)
hold_pool_across_fork()


cdef object new_array(int ndim, cnp.npy_intp *shape, cnp.dtype dtype):
    cdef double size = dtype.itemsize
    cdef int axis
    for axis in range(ndim):
        size *= shape[axis]
    Py_INCREF(dtype)  # PyArray_Empty takes it over.
    if size < CK_POOLED_BYTES:
        return PyArray_Empty(ndim, shape, dtype, False)
    previous = PyDataMem_SetHandler(handler_capsule)
    try:
        return PyArray_Empty(ndim, shape, dtype, False)
    finally:
        PyDataMem_SetHandler(previous)


cdef object try_empty(int ndim, cnp.npy_intp *shape, cnp.dtype dtype):
    """empty(), or None if it is too large."""
    try:
        return new_array(ndim, shape, dtype)
    except (MemoryError, ValueError):
        return None


def empty(tuple shape, cnp.dtype dtype):
    """An uninitialised C-ordered array, from the pool if it is large."""
    cdef cnp.npy_intp sizes[64]
    cdef Py_ssize_t axis
    if len(shape) > 64:
        raise ValueError("an array has at most 64 dimensions")
    for axis in range(len(shape)):
        sizes[axis] = shape[axis]
    return new_array(len(shape), sizes, dtype)


def set_limit(size_t nbytes):
    global limit
    limit = nbytes
    trim(limit)


def release_all():
    trim(0)


def pool_state():
    """The bytes that wait in the pool, and their limit."""
    return pooled_bytes, limit

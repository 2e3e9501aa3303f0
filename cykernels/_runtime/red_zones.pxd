# AddressSanitizer knows only where a block from malloc ends. In the checked build these mark the
# ends of cached buffers and of each buffer of a workspace. In any other build they are nothing.

cdef extern from * nogil:
    """
    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #define RED_ZONE 64
    #define add_red_zone(start) __asan_poison_memory_region(start, RED_ZONE)
    #define clear_red_zones(start, size) __asan_unpoison_memory_region(start, size)
    #else
    #define RED_ZONE 0
    #define add_red_zone(start) (void)(start)
    #define clear_red_zones(start, size) (void)(start)
    #endif
    """
    enum:
        RED_ZONE
    void add_red_zone(void *start)
    void clear_red_zones(void *start, size_t size)

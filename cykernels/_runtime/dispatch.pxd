from libc.stdint cimport int64_t

from cykernels._simd.api cimport ScreenKernel, Simd, Strided, Target, Tuning

cdef const Target *target  # The SIMD target in use.
cdef const ScreenKernel *screen_kernel  # Its microkernel for the 8-bit screen, or NULL.
cdef Tuning *tuning


cdef inline const Simd *simd_for(size_t size) noexcept nogil:
    """The vector layer's functions for the working type, or the keys, of so many bytes."""
    return &target.f64 if size == 8 else &target.f32


cdef inline void copy(
    Strided dst, Strided src, int64_t n_rows, int64_t n_cols, int64_t itemsize, bint stream
) noexcept nogil:
    target.f32.copy(dst, src, n_rows, n_cols, itemsize, stream)


cdef inline void zero(void *dst, int64_t n_bytes, bint stream) noexcept nogil:
    target.f32.zero(<char *>dst, n_bytes, stream)

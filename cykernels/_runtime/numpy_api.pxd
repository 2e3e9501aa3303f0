# The part of NumPy's C API that the kernels use, under the names that `cimport numpy` gives it.
# Cython parses that whole module again for each of ours, which would be a quarter of its time.
# Nothing here goes through NumPy's table of functions, so a module needs no import_array().

cdef extern from "numpy/ndarraytypes.h":
    ctypedef Py_ssize_t npy_intp

    enum:
        NPY_BOOL, NPY_UINT8, NPY_HALF, NPY_FLOAT, NPY_DOUBLE, NPY_OBJECT, NPY_USERDEF
        NPY_ARRAY_ALIGNED

    ctypedef class numpy.generic [object PyObject]:
        pass

    ctypedef class numpy.dtype [object PyArray_Descr, check_size ignore]:
        cdef void *typeobj
        cdef char kind
        cdef int type_num
        cdef npy_intp itemsize "elsize"

    ctypedef class numpy.ndarray [object PyArrayObject, check_size ignore]:
        @property
        cdef inline dtype descr(self):
            return <dtype>PyArray_DESCR(self)

        @property
        cdef inline char *data(self) noexcept nogil:
            return PyArray_BYTES(self)

        @property
        cdef inline npy_intp size(self) noexcept nogil:
            return PyArray_SIZE(self)

        @property
        cdef inline int ndim(self) noexcept nogil:
            return PyArray_NDIM(self)

        @property
        cdef inline npy_intp *shape(self) noexcept nogil:
            return PyArray_DIMS(self)

        @property
        cdef inline npy_intp *strides(self) noexcept nogil:
            return PyArray_STRIDES(self)

cdef extern from "numpy/ndarraytypes.h" nogil:
    void *PyArray_BASE(ndarray)
    void *PyArray_DESCR(ndarray)
    void *PyArray_DATA(ndarray)
    char *PyArray_BYTES(ndarray)
    npy_intp *PyArray_DIMS(ndarray)
    npy_intp *PyArray_STRIDES(ndarray)
    int PyArray_NDIM(ndarray)
    int PyArray_TYPE(ndarray)

    bint PyArray_CHKFLAGS(ndarray, int flags)
    bint PyArray_IS_C_CONTIGUOUS(ndarray)
    bint PyArray_ISALIGNED(ndarray)
    bint PyArray_ISBEHAVED_RO(ndarray)
    bint PyArray_ISBYTESWAPPED(ndarray)
    bint PyArray_ISCARRAY(ndarray)
    bint PyArray_ISCARRAY_RO(ndarray)
    bint PyArray_ISNOTSWAPPED(ndarray)
    bint PyArray_ISWRITEABLE(ndarray)

    bint PyArray_ISBOOL(ndarray)
    bint PyArray_ISINTEGER(ndarray)
    bint PyArray_ISNUMBER(ndarray)
    bint PyArray_ISSIGNED(ndarray)
    bint PyArray_ISUNSIGNED(ndarray)
    bint PyDataType_ISNUMBER(dtype)
    bint PyTypeNum_ISINTEGER(int type_num)
    bint PyTypeNum_ISSIGNED(int type_num)


cdef inline bint PyArray_Check(value) noexcept:
    return isinstance(value, ndarray)


cdef inline bint PyArray_CheckExact(value) noexcept:
    return type(value) is ndarray


cdef inline npy_intp PyArray_ITEMSIZE(ndarray array) noexcept nogil:
    return (<dtype>PyArray_DESCR(array)).itemsize


cdef inline npy_intp PyArray_SIZE(ndarray array) noexcept nogil:
    cdef npy_intp size = 1
    cdef int axis
    for axis in range(array.ndim):
        size *= array.shape[axis]
    return size


cdef inline npy_intp PyArray_NBYTES(ndarray array) noexcept nogil:
    return PyArray_SIZE(array) * PyArray_ITEMSIZE(array)

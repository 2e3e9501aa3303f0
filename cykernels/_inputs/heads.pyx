"""The queries, keys and values of attention, whose shapes are (..., heads, length, width)."""

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport (
    as_array, computed_dtype, require_axes, shape_of, tuple_of,
)
from cykernels._inputs.views cimport size_from_end


cdef cnp.ndarray as_heads(op, name, value):
    array = as_array(op, name, value)
    computed_dtype(op, name, array.descr)
    require_axes(op, name, array, 2)
    return array


cdef tuple attention_shape(op, cnp.ndarray query, cnp.ndarray key, cnp.ndarray value):
    """The shape of the result, if the three fit together."""
    cdef Py_ssize_t n_heads = size_from_end(query, 3), n_key_heads = size_from_end(key, 3)
    if size_from_end(key, 1) != size_from_end(query, 1):
        raise misfit(op, "key", key, "query", query, "their last dimensions must be equal")
    if (n_heads % n_key_heads if n_key_heads else n_heads) != 0:
        rule = f"the key's {n_key_heads} heads must divide the query's {n_heads}"
        raise misfit(op, "key", key, "query", query, rule)
    if size_from_end(value, 2) != size_from_end(key, 2) or size_from_end(value, 3) != n_key_heads:
        raise misfit(op, "value", value, "key", key, "they must have the same heads and length")

    cdef cnp.npy_intp sizes[64]
    cdef int ndim = max(query.ndim, key.ndim, value.ndim), place
    for place in range(1, ndim + 1):
        sizes[ndim - place] = size = size_from_end(value if place == 1 else query, place)
        if place <= 3:
            continue
        for name, array in (("key", key), ("value", value)):
            if size == 1:
                sizes[ndim - place] = size = size_from_end(array, place)
            elif size_from_end(array, place) not in (1, size):
                raise ValueError(
                    f"{op}: {name} has shape {shape_of(array)}; before the heads, dimension "
                    f"{-place} must be 1 or {size} to broadcast with the other inputs"
                )
    return tuple_of(ndim, sizes)


cdef misfit(op, name, array, other_name, other, rule):
    return ValueError(
        f"{op}: {name} has shape {array.shape} and {other_name} has shape {other.shape}; {rule}"
    )

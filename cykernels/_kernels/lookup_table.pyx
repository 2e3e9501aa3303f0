"""lookup_table: embedding, with the conventions of exported Paddle models."""

cimport cykernels._runtime.numpy_api as cnp
from cykernels._inputs.arguments cimport as_array, leading_shape, native_float, shape_of
from cykernels._inputs.devices cimport for_checks, gpu_module, gpu_of, to_gpu
from cykernels._inputs.id_arrays cimport as_ids
from cykernels._inputs.tables cimport as_table
from cykernels._kernels.embedding cimport embed

from cykernels._inputs.ids import skipped_id, whole_numbers
from cykernels._inputs.lod import LoDTensor


def lookup_table(op, ids, weight, padding_idx, out, bint replaces_last):
    gpu = gpu_of(weight)
    table = as_table(op, "weight", for_checks(op, "weight", weight, gpu))
    padding = skipped_id(op, "padding_idx", padding_idx)
    if padding == -1:
        padding = None
    data = ids.data if isinstance(ids, LoDTensor) else ids
    cdef cnp.ndarray numbers = as_array(op, "ids", for_checks(op, "ids", data, gpu))
    shape = shape_of(numbers)
    if replaces_last:
        if not numbers.ndim or numbers.shape[numbers.ndim - 1] != 1:
            raise ValueError(f"{op}: ids has shape {shape}; its last dimension must be 1")
        shape = leading_shape(numbers)
    if native_float(numbers.descr) is None:
        numbers = as_ids(op, "ids", numbers)
    elif gpu is None:
        numbers = whole_numbers(op, numbers, table.stored.n_rows, padding)
    if gpu is None:
        rows = embed(op, numbers, shape, table, padding, None, out)
    else:
        data, weight = to_gpu(op, data, numbers, gpu), to_gpu(op, weight, table.data, gpu)
        rows = gpu_module(op, "lookup_table").lookup_table(op, data, shape, weight, padding, out)
    return LoDTensor(rows, ids.lod) if isinstance(ids, LoDTensor) else rows

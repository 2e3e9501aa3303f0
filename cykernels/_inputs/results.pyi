from .arguments import Array, DType

_Sizes = tuple[int, ...]

def no_result_error(op: str, shape: _Sizes, dtype: DType) -> Exception: ...
def check_gpu_out(
    op: str, stand_in: Array, strides: _Sizes | None, shape: _Sizes, dtype: DType
) -> None: ...

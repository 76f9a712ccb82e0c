"""Arrays whose memory a tensor cannot share, and NumPy's functions when they are given tensors."""

from collections.abc import Callable, Iterable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from rushlight._core._tensor import Tensor

# These would use a tensor's attribute of the same name, which has other parameters or meanings.
_NEED_ARRAYS = {
    "all", "amax", "amin", "any", "array2string", "max", "mean", "min", "moveaxis", "nanpercentile",
    "percentile", "prod", "std", "sum", "unstack", "var",
}  # fmt: skip
_AN_ARRAY = np.empty(0)


def _nearest_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype, in native byte order, of a tensor that holds such values."""
    if dtype.kind not in "biufc":
        raise TypeError(
            f"can't convert an array of {dtype} to a tensor, which holds only numbers and bools;"
            " convert it with astype() first"
        )
    return np.dtype(f"{dtype.kind}{min(dtype.itemsize, 16 if dtype.kind == 'c' else 8)}")


def shareable_copy(data: object) -> NDArray[Any]:
    array = np.asarray(data)
    return np.array(array, dtype=_nearest_dtype(array.dtype))


def refuse_to_share(array: NDArray[Any]) -> NoReturn:
    remedy = "use torch.tensor(), which copies"
    if _nearest_dtype(array.dtype) != array.dtype.newbyteorder("="):
        raise TypeError(f"from_numpy: tensors have no dtype like {array.dtype}; {remedy}")
    cause = "alignment or strides" if array.dtype.isnative else "byte order"
    raise ValueError(f"from_numpy: the array's {cause} cannot be shared; {remedy}")


def _as_array(value: object) -> object:
    return value.numpy() if isinstance(value, Tensor) else value


def call_function(
    function: Callable[..., Any], types: Iterable[type], args: Any, keywords: dict[str, Any]
) -> Any:
    """NumPy's own implementation, unless another library's array is among the arguments."""
    if not all(issubclass(kind, (Tensor, np.ndarray)) for kind in types):
        return NotImplemented
    if function.__name__ in _NEED_ARRAYS:
        args = tuple(map(_as_array, args))
        keywords = {name: _as_array(value) for name, value in keywords.items()}
    return _AN_ARRAY.__array_function__(function, (np.ndarray,), args, keywords)

"""The Tensor class. Its maths comes from TensorBase; what is here is cold, or Python's own."""

from __future__ import annotations

import sys

import rushlight
from rushlight import _C
from rushlight._core import _types, _unique
from rushlight._imports._lazy import load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any, Literal, overload

    from numpy.typing import DTypeLike, NDArray

    from rushlight.storage import TypedStorage, UntypedStorage


def _type_name(device_type: str, dtype: _types.dtype) -> str:
    place = "" if device_type == "cpu" else f"{device_type}."
    family = "quantized." if dtype._name.startswith("q") else ""
    return f"torch.{family}{place}{dtype._constructor_name}"


def _read_type(target: Any) -> tuple[str, _types.dtype]:
    """The device type and the dtype that a type such as FloatTensor, or its name, stands for."""
    if target is Tensor or target == "torch.Tensor":
        return "cpu", _C.get_default_dtype()
    if hasattr(target, "_device_type"):
        return target._device_type, target.dtype
    for device_type in ("cpu", "cuda", "opencl"):
        for dtype in _types.DTYPES:
            if target == _type_name(device_type, dtype):
                return device_type, dtype
    error = ValueError if isinstance(target, str) else TypeError
    raise error(f"type: invalid type {target!r}; give a dtype, or a name like 'torch.FloatTensor'")


def _hook_table(name: str, accumulated: bool) -> property:
    """A dict of hooks that a program may set, in place of a leaf's own, and fill later."""

    def install(tensor: Tensor, table: dict[Any, Any] | None) -> None:
        def run(value: Tensor) -> Tensor | None:
            for hook in list(table.values() if table else ()):
                value = value if (result := hook(value)) is None else result
            return None if accumulated else value

        vars(tensor)[name] = table
        if tensor.requires_grad and tensor.is_leaf:
            _C._drop_hooks(tensor, accumulated)
        if tensor.requires_grad and table is not None:
            (tensor.register_post_accumulate_grad_hook if accumulated else tensor.register_hook)(
                run
            )

    return property(lambda tensor: vars(tensor).get(name), install, doc="The hooks that were set.")


class Tensor(_C.TensorBase):
    """An array of numbers that can record how it was computed.

    `Tensor(data)` makes one of the default dtype, and `Tensor(2, 3)` an uninitialised one of that
    shape; `tensor()` is the usual way. Ops on an instance of a subclass return that subclass.
    """

    __module__ = "rushlight"
    __slots__ = ()
    __array_priority__ = 1000  # so that `array + tensor` is ours to answer
    _results_keep_class = True

    def __init_subclass__(cls, **keywords: object) -> None:
        super().__init_subclass__(**keywords)
        for hook in ("__torch_function__", "__torch_dispatch__"):
            if hook in vars(cls):
                raise NotImplementedError(
                    f"{cls.__name__} defines {hook}, which Rushlight does not call;"
                    " override the methods that should behave differently"
                )

    @staticmethod
    def _make_subclass(cls: Any, data: Tensor, require_grad: bool = False) -> Any:
        """A new leaf of class `cls` over the memory of `data`."""
        leaf = _C._retype(data, cls)
        return leaf.requires_grad_(require_grad)

    def type(self, dtype: object = None, non_blocking: bool = False) -> Any:
        """The tensor as a dtype or a type such as FloatTensor; without one, its type's name."""
        if dtype is None:
            return _type_name(self.device.type, self.dtype)
        if isinstance(dtype, _types.dtype):
            return self.to(dtype, non_blocking)
        device_type, element = _read_type(dtype)
        place = self.device if self.device.type == device_type else device_type
        return self.to(place, element, non_blocking)

    def new(
        self, *args: Any, device: _types.device | str | None = None, size: Any = None
    ) -> Tensor:
        """A tensor with this one's dtype and device: from data, or uninitialised, from sizes."""
        if size is not None:
            args = (*args, _C.Size(size))
        elif len(args) == 1 and hasattr(args[0], "_values"):  # a storage
            args = (args[0]._values.view(self.dtype).detach(),)
        return _C._construct(self.dtype, args, {"device": device or self.device})

    @property
    def is_sparse(self) -> bool:
        """Always False."""
        return False

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self.element_size()

    @property
    def nbytes(self) -> int:
        """The bytes in all the elements, counting again those that share a location."""
        return self.numel() * self.element_size()

    # Portable programs ask about these devices and kinds of tensor.
    is_meta = is_mkldnn = is_mps = is_nested = is_xla = is_xpu = is_sparse
    is_ipu = is_maia = is_mtia = is_sparse_csr = is_vulkan = is_sparse
    # PyTorch lets a program set these, and acts on what it is given.
    _backward_hooks = _hook_table("_backward_hooks", accumulated=False)
    _post_accumulate_grad_hooks = _hook_table("_post_accumulate_grad_hooks", accumulated=True)

    @property
    def volatile(self) -> bool:
        """Always False."""
        return False

    @volatile.setter
    def volatile(self, value: bool) -> None:
        import warnings

        warnings.warn("volatile has no effect; use `with torch.no_grad():`", stacklevel=2)

    @property
    def _grad_fn(self) -> Any:
        return self.grad_fn

    @_grad_fn.setter
    def _grad_fn(self, value: None) -> None:
        if value is not None:
            raise RuntimeError("_grad_fn can be only set to None")
        self.detach_()

    @property
    def grad_dtype(self) -> _types.dtype:
        """The dtype of the gradient, which is always the tensor's own."""
        return self.dtype

    @grad_dtype.setter
    def grad_dtype(self, value: _types.dtype | None) -> None:
        if value is not self.dtype:
            raise NotImplementedError(
                f"grad_dtype: a {self.dtype} tensor's gradient cannot be {value}; keep a copy of"
                " the tensor in that dtype, and cast it in the forward pass"
            )

    nelement = _C.TensorBase.numel
    ndimension = _C.TensorBase.dim

    def new_tensor(
        self, data: Any, *, dtype: _types.dtype | None = None, device: Any = None, **options: Any
    ) -> Tensor:
        """Like `tensor`, but with this tensor's dtype and device by default."""
        place = self.device if device is None else device
        return _C.tensor(data, dtype=dtype or self.dtype, device=place, **options)

    if TYPE_CHECKING:

        @overload
        def nonzero(self, *, as_tuple: Literal[False] = False) -> Tensor: ...
        @overload
        def nonzero(self, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...

    def nonzero(self, *, as_tuple: bool = False) -> Any:
        """A row of coordinates for each element that is not zero, or a tensor per dimension."""
        return _C.where(self) if as_tuple else _C._nonzero(self)

    def set_(
        self,
        source: Tensor | TypedStorage | UntypedStorage | None = None,
        storage_offset: int = 0,
        size: Sequence[int] | None = None,
        stride: Sequence[int] = (),
    ) -> Tensor:
        """Makes this tensor view the memory of `source`, which grows if the size needs more."""
        if isinstance(source, rushlight.UntypedStorage):
            source = rushlight.TypedStorage(wrap_storage=source, dtype=self.dtype)
        if isinstance(source, rushlight.TypedStorage):
            source = source._values
        elif source is None:
            source = self.new_empty(0)
        if size is not None:
            return _C._set(self, source, storage_offset, size, stride)
        if storage_offset or stride:
            raise TypeError("set_: storage_offset and stride need a size as well")
        return _C._set(self, source)

    def qscheme(self) -> _types.qscheme:
        """Whether a quantized tensor has one scale and zero point, or one for each channel."""
        return _types.QSCHEMES[_C._qscheme(self)]

    def get_device(self) -> int:
        """The index of the tensor's device, or -1 for the CPU."""
        return -1 if self.device.index is None else self.device.index

    def pin_memory(self, device: object = None) -> Tensor:
        """An ordinary copy: transfers to a device need no special memory."""
        if self.device.type != "cpu":
            raise RuntimeError(f"cannot pin a tensor on {self.device}; only CPU tensors can be")
        return self.clone()

    def record_stream(self, stream: object) -> None:
        """Has no effect: a device has one queue."""

    def resize(self, *sizes: Any) -> Tensor:
        """An older spelling of `reshape`."""
        return self.reshape(*sizes)

    def to_dense(self) -> Tensor:
        """The tensor itself."""
        return self

    def apply_(self, callable: Callable[[Any], Any]) -> Tensor:
        """Replaces each element with what a Python function gives for it. This is slow."""
        if self.requires_grad:
            raise RuntimeError("apply_: the tensor requires grad; use tensor.detach().apply_()")
        values = [callable(value) for value in self.flatten().tolist()]
        return self.copy_(self.new_tensor(values).view(self.shape))

    def is_pinned(self, device: object = None) -> bool:
        """Always False."""
        return False

    def share_memory_(self) -> Tensor:
        """Moves the storage to memory that other processes can share. All its views follow."""
        _C._share_memory(self)
        return self

    def is_shared(self) -> bool:
        """Whether the storage is in such memory."""
        return _C._shared_descriptor(self) >= 0

    def untyped_storage(self) -> UntypedStorage:
        """All the bytes of the memory that this tensor views."""
        return rushlight.UntypedStorage._over(_C._storage_bytes(self))

    def storage(self) -> TypedStorage:
        """All the elements of the memory that this tensor views."""
        return rushlight.TypedStorage(wrap_storage=self.untyped_storage(), dtype=self.dtype)

    def to_numpy(self) -> NDArray[Any]:
        """Another name for `numpy`, by which matplotlib knows to read a matrix by columns."""
        return self.numpy()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        array = self.numpy()
        result = array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))
        if copy is False and result is not array:
            raise ValueError(f"a {self.dtype} tensor cannot be read as {dtype} without a copy")
        return result

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        return load("_core._numpy").call_function(function, types, args, keywords)

    def __array_wrap__(
        self, array: NDArray[Any], context: object = None, return_scalar: bool = False
    ) -> Tensor:
        return _C.from_numpy(array.astype("uint8") if array.dtype.kind == "b" else array)

    def __dlpack__(
        self,
        *,
        stream: object = -1,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return rushlight.utils.dlpack._export(self, stream, max_version, dl_device, copy)

    def __dlpack_device__(self) -> tuple[int, int]:
        return rushlight.utils.dlpack._device_of(self)

    def __reduce_ex__(self, protocol: object) -> Any:
        return load("_copying").reduce(self, sys._getframe(1))

    def __copy__(self) -> Any:
        return load("_copying").shallow_copy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return load("_copying").deepcopy(self, memo)

    def __contains__(self, element: Any) -> bool:
        matches = self == element
        if not isinstance(matches, Tensor):
            raise RuntimeError(f"`in` only supports Tensor or scalar, not {type(element)}")
        return bool(matches.any())

    def __reversed__(self) -> Tensor:
        return self.flip(0) if self.ndim else self

    unique = _unique.unique
    unique_consecutive = _unique.unique_consecutive
    __rdiv__ = _C.TensorBase.__rtruediv__

    def __complex__(self) -> complex:
        return complex(self.item())

    def __format__(self, spec: str) -> str:
        if self.ndim == 0:
            return format(self.item(), spec)
        if spec:
            raise TypeError(
                f"unsupported format string {spec!r} for a tensor of shape {list(self.shape)};"
                " a format applies to a 0-d tensor, or to the result of item()"
            )
        return str(self)

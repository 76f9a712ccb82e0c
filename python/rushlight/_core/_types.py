"""The small value types: dtype, device, layout and memory_format."""

from __future__ import annotations

from _thread import _local

from rushlight import _C

_FLOAT_KIND, _COMPLEX_KIND = 3, 4
# Portable programs compare devices with these. No tensor can be on one.
_FOREIGN_DEVICES = ("hpu", "mps", "mtia", "xla", "xpu")


class _Constant:
    """An object of which there is one per name, which is an attribute of the package."""

    __slots__ = ("_name",)

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name


class dtype(_Constant):
    """The type of a tensor's elements."""

    __module__ = "rushlight"
    __slots__ = ("_constructor_name", "_itemsize", "_kind")

    def __init__(self, name: str, constructor_prefix: str, itemsize: int, kind: int) -> None:
        super().__init__(name)
        self._constructor_name = f"{constructor_prefix}Tensor"
        self._itemsize = itemsize
        self._kind = kind

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self._itemsize

    @property
    def is_floating_point(self) -> bool:
        """Whether the elements are real floating-point numbers."""
        return self._kind == _FLOAT_KIND

    @property
    def is_complex(self) -> bool:
        """Whether each element has a real and an imaginary part."""
        return self._kind == _COMPLEX_KIND

    def to_real(self) -> dtype:
        """The dtype of a complex one's parts; any other itself."""
        name = f"float{4 * self._itemsize}"
        return next(x for x in DTYPES if x._name == name) if self.is_complex else self

    def to_complex(self) -> dtype:
        """The complex dtype whose parts hold this floating-point one."""
        if self._kind < _FLOAT_KIND:
            raise RuntimeError(f"to_complex: no complex dtype has parts of {self}")
        name = {"float16": "complex32", "float64": "complex128"}.get(self._name, "complex64")
        return self if self.is_complex else next(x for x in DTYPES if x._name == name)

    @property
    def is_signed(self) -> bool:
        """Whether an element can be negative."""
        return not self._name.startswith(("uint", "quint", "bool", "float8_e8m0"))


class layout(_Constant):
    """How a tensor's elements are stored."""

    __module__ = "rushlight"
    __slots__ = ()


class memory_format(_Constant):
    """The order in which a dense tensor's dimensions lie in memory."""

    __module__ = "rushlight"
    __slots__ = ()


class qscheme(_Constant):
    """How a quantized tensor's integers stand for numbers."""

    __module__ = "rushlight"
    __slots__ = ()


per_channel_affine = qscheme("per_channel_affine")
per_channel_affine_float_qparams = qscheme("per_channel_affine_float_qparams")
per_channel_symmetric = qscheme("per_channel_symmetric")
per_tensor_affine = qscheme("per_tensor_affine")
per_tensor_symmetric = qscheme("per_tensor_symmetric")
# In the order of C++'s QScheme. No tensor has a symmetric scheme: those describe observers.
QSCHEMES = (per_tensor_affine, per_channel_affine, per_channel_affine_float_qparams)


class _EnteredDevices(_local):
    """The default devices that this thread's `with` blocks will restore."""

    outer: tuple[device | None, ...] = ()


_entered = _EnteredDevices()


class device:
    """Where a tensor's memory lives: `device("cpu")`, `device("cuda:1")` or `device("cuda", 1)`.

    Inside `with device:`, it is the default device.
    """

    __module__ = "rushlight"
    __slots__ = ("_name",)

    def __init__(self, type: str | device | int, index: int | None = None) -> None:
        if not isinstance(type, (str, device, int)):
            raise TypeError(f"device: expected a name such as 'cpu', not {type!r}")
        name = f"cuda:{type}" if isinstance(type, int) else str(type)
        self._name = name if index is None else f"{name}:{index}"
        if self.type not in _FOREIGN_DEVICES:
            _C._check_device(self._name)

    @property
    def type(self) -> str:
        """The name without the index, such as "cpu" or "cuda"."""
        return self._name.partition(":")[0]

    @property
    def index(self) -> int | None:
        """Which device of its type this is. None means the current one."""
        number = self._name.partition(":")[2]
        return int(number) if number else None

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        index = "" if self.index is None else f", index={self.index}"
        return f"device(type={self.type!r}{index})"

    def __eq__(self, other: object) -> bool:
        return self._name == other._name if isinstance(other, device) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._name)

    def __reduce__(self) -> tuple[object, ...]:
        return device, (self._name,)

    def __enter__(self) -> device:
        _entered.outer += (_C._exchange_default_device(self),)
        return self

    def __exit__(self, *exception: object) -> None:
        _C._exchange_default_device(_entered.outer[-1])
        _entered.outer = _entered.outer[:-1]


def set_default_device(device: device | str | int | None) -> None:
    """Set where this thread's new tensors go when no device is named. None means the CPU."""
    _C._exchange_default_device(device)


strided = layout("strided")
sparse_coo = layout("sparse_coo")
sparse_csr = layout("sparse_csr")
sparse_csc = layout("sparse_csc")
contiguous_format = memory_format("contiguous_format")
preserve_format = memory_format("preserve_format")
channels_last = memory_format("channels_last")
channels_last_3d = memory_format("channels_last_3d")

# In the order of the C++ enumerators.
MEMORY_FORMATS = (contiguous_format, preserve_format, channels_last, channels_last_3d)
DTYPES = tuple(dtype(*facts) for facts in _C._describe_dtypes())

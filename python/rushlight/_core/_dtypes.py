"""The dtypes by name. They live apart because several shadow Python's built-in types."""

from rushlight._core import _types

_named = {dtype._name: dtype for dtype in _types.DTYPES}

bool = _named["bool"]
uint8 = _named["uint8"]
int8 = _named["int8"]
int16 = short = _named["int16"]
int32 = int = _named["int32"]
int64 = long = _named["int64"]
uint16 = _named["uint16"]
uint32 = _named["uint32"]
uint64 = _named["uint64"]
float16 = half = _named["float16"]
bfloat16 = _named["bfloat16"]
float32 = float = _named["float32"]
float64 = double = _named["float64"]
complex32 = chalf = _named["complex32"]
complex64 = cfloat = _named["complex64"]
complex128 = cdouble = _named["complex128"]
float8_e4m3fn = _named["float8_e4m3fn"]
float8_e5m2 = _named["float8_e5m2"]
float8_e4m3fnuz = _named["float8_e4m3fnuz"]
float8_e5m2fnuz = _named["float8_e5m2fnuz"]
float8_e8m0fnu = _named["float8_e8m0fnu"]
quint8 = _named["quint8"]
qint8 = _named["qint8"]
qint32 = _named["qint32"]
quint4x2 = _named["quint4x2"]

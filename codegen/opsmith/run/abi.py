"""The structs of runtime/host/api/call.h."""

from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    Union,
    c_bool,
    c_char_p,
    c_double,
    c_int32,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)

UNDESCRIBED = -1
COMPUTED = -2


class TensorArgument(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("dims", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("alpha", c_double),
        ("beta", c_double),
    )


class ParamValue(Union):
    _fields_ = (("real", c_double), ("integer", c_int64))


class LaunchChoice(Structure):
    """What tuning may choose. Zero keeps the default."""

    _fields_ = (
        ("block_threads", c_int32),
        ("grid_waves", c_int32),
        ("prefetch_rows", c_int32),
        ("row_lanes", c_int32),
    )


class Dimension(Structure):
    _fields_ = (
        *((name, c_int64) for name in ("length", "stride", "times", "over")),
        *((name, c_int32) for name in ("axis", "slot", "dim")),
    )


class Description(Structure):
    _fields_ = (("dtype", c_int32), ("rank", c_int32), ("dims", Dimension * 64))


class ShapeQuery(Structure):
    _fields_ = (
        ("unwanted", c_uint64),
        ("wide_outputs", c_int32),
        ("tensors", POINTER(Description)),
        ("axes", POINTER(Description)),
    )


class Device(Structure):
    _fields_ = (
        *((name, c_int32) for name in ("ordinal", "compute_units", "threads_per_unit", "wave_size")),
        *((name, c_int32) for name in ("shared_bytes", "max_cluster")),
        ("async_copy", c_bool),
        ("cooperates", c_bool),
    )


class Grid(Structure):
    _fields_ = tuple((name, c_uint32) for name in ("blocks", "threads", "shared_bytes", "cluster", "team"))


FUSED, FOLD = -1, -2
Offered = CFUNCTYPE(None, c_int32, c_char_p)
Refused = CFUNCTYPE(None, c_char_p)
Launched = CFUNCTYPE(None, POINTER(Grid), c_bool)


class Trace(Structure):
    _fields_ = (
        ("device", POINTER(Device)),
        ("offered", Offered),
        ("refused", Refused),
        ("launched", Launched),
    )


Find = CFUNCTYPE(c_void_p, c_char_p, c_uint32, POINTER(c_uint64), c_int32)


class Specialiser(Structure):
    _fields_ = (("fewest_elements", c_int64), ("find", Find))


class Call(Structure):
    _fields_ = (
        ("direction", c_int32),
        ("variant", c_int32),
        ("tensors", POINTER(TensorArgument)),
        ("params", POINTER(ParamValue)),
        ("workspace", c_void_p),
        ("workspace_bytes", c_size_t),
        ("workspace_wanted", POINTER(c_size_t)),
        ("choice", POINTER(LaunchChoice)),
        ("shape_query", POINTER(ShapeQuery)),
        ("trace", POINTER(Trace)),
        ("list_length", c_size_t),
        ("specialiser", POINTER(Specialiser)),
    )

"""The one table of element types. Every other list of them, in Python or C++, follows from it."""

from typing import Literal, NamedTuple

FIRST_OWN_CODE = 64


class ElementType(NamedTuple):
    """`name` is NumPy's, ml_dtypes' and PyTorch's too.

    `code` is its miopenDataType_t, or FIRST_OWN_CODE and up where MIOpen lacks the type. `dlpack` is its
    DLDataTypeCode. `storage` is the C++ type of an integer, or a float's struct in runtime/device/.
    """

    name: str
    kind: Literal["float", "signed", "unsigned", "bool"]
    bytes: int
    code: int
    dlpack: int
    storage: str

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def is_narrow_float(self) -> bool:
        """Whether it is a float of 8 bits or fewer. These saturate, and no call has one as its type."""
        return self.is_float and self.bytes == 1

    @property
    def takes_gradient(self) -> bool:
        """A gradient has its tensor's type, so that must have signs and a 0."""
        return self.is_float and self.name != "float8_e8m0fnu"

    @property
    def python_type(self) -> str:
        return {"float": "float", "signed": "int", "unsigned": "int", "bool": "bool"}[self.kind]

    @property
    def enumerator(self) -> str:
        """Its name in the C++ enum DType."""
        return "boolean" if self.name == "bool" else self.name

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the largest value of a type that is no float."""
        count = 256**self.bytes
        ranges = {"signed": (-count // 2, count // 2 - 1), "unsigned": (0, count - 1), "bool": (0, 1)}
        return ranges[self.kind]


ELEMENT_TYPES = {
    row.name: row
    for row in (
        ElementType("float16", "float", 2, code=0, dlpack=2, storage="Float16"),
        ElementType("bfloat16", "float", 2, code=5, dlpack=4, storage="BFloat16"),
        ElementType("float32", "float", 4, code=1, dlpack=2, storage="Float32"),
        ElementType("float64", "float", 8, code=6, dlpack=2, storage="Float64"),
        ElementType("float8_e4m3fn", "float", 1, code=66, dlpack=10, storage="Float8E4M3"),
        ElementType("float8_e5m2", "float", 1, code=67, dlpack=12, storage="Float8E5M2"),
        ElementType("float8_e4m3fnuz", "float", 1, code=7, dlpack=11, storage="Float8E4M3Fnuz"),
        ElementType("float8_e5m2fnuz", "float", 1, code=8, dlpack=13, storage="Float8E5M2Fnuz"),
        ElementType("float8_e8m0fnu", "float", 1, code=68, dlpack=14, storage="Float8E8M0"),
        ElementType("bool", "bool", 1, code=64, dlpack=6, storage="unsigned char"),
        ElementType("int8", "signed", 1, code=3, dlpack=0, storage="signed char"),
        ElementType("uint8", "unsigned", 1, code=65, dlpack=1, storage="unsigned char"),
        ElementType("int32", "signed", 4, code=2, dlpack=0, storage="int"),
        ElementType("int64", "signed", 8, code=9, dlpack=0, storage="long long"),
    )
}

# Kernels are compiled for these. A narrower float can only be a tensor's declared type.
CALL_TYPES = tuple(name for name, row in ELEMENT_TYPES.items() if row.is_float and row.bytes > 1)

# What a value can be rounded to. No tensor has the last type: a spec packs its codes into a uint8.
FLOAT_FORMATS = {name: row for name, row in ELEMENT_TYPES.items() if row.is_float} | {
    "float4_e2m1fn": ElementType("float4_e2m1fn", "float", 1, code=-1, dlpack=17, storage="Float4E2M1")
}

# A param's type, by the name that a spec gives it.
PARAM_TYPES = {"float": ELEMENT_TYPES["float32"], "double": ELEMENT_TYPES["float64"]} | {
    name: ELEMENT_TYPES[name] for name in ("int32", "int64", "bool")
}

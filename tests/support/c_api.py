"""Calls a built library as a C program would: through its header's prototypes, with descriptors."""

import ctypes
import re
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
import torch

from support.processes import run
from support.tensors import DEVICE
from support.toolchains import require_program

SUCCESS, INVALID_VALUE, BAD_PARM, NOT_IMPLEMENTED, UNKNOWN_ERROR = 0, 2, 3, 6, 7
TYPE_NUMBERS = {
    **{torch.float16: 0, torch.float32: 1, torch.int32: 2, torch.int8: 3, torch.uint8: 3, torch.bool: 3},
    **{torch.bfloat16: 5, torch.float64: 6, torch.int64: 9},
}
_SCALARS = {
    **{"float": ctypes.c_float, "double": ctypes.c_double, "bool": ctypes.c_bool, "int": ctypes.c_int},
    **{"int32_t": ctypes.c_int32, "int64_t": ctypes.c_int64, "size_t": ctypes.c_size_t},
    **{"uint32_t": ctypes.c_uint32, "uint64_t": ctypes.c_uint64, "long": ctypes.c_long},
    **{"unsigned int": ctypes.c_uint, "unsigned long long": ctypes.c_ulonglong},
}


def prototypes(header):
    """Each function's parameters as (type, name), by its name."""
    code = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)
    found = {}
    for name, listed in re.findall(r"^\w+_EXPORT [^(;]*?(\w+)\((.*?)\);", code, re.DOTALL | re.MULTILINE):
        parameters = [" ".join(parameter.split()) for parameter in listed.split(",") if parameter != "void"]
        found[name] = [tuple(parameter.rsplit(" ", 1)) for parameter in parameters]
    return found


def _ctype(c_type):
    bare = c_type.removeprefix("const ")
    if re.search(r"(\*|Handle_t|Descriptor_t|Queue_t|Function)$", bare):
        return ctypes.c_void_p
    return _SCALARS.get(bare, ctypes.c_int)


@dataclass
class Null:
    """A null pointer, with the descriptor of a tensor, or with one that was never set."""

    like: torch.Tensor | None = None


@contextmanager
def refused(status, cause, *results):
    """The call must fail so, and leave the poisoned results as they are."""
    with pytest.raises(Refused, match=cause) as raised:
        yield
    assert raised.value.status == status
    assert all(result.isnan().all() for result in results)


def ints(*values):
    return (ctypes.c_int * len(values))(*values)


def as_lists(api, **lists):
    """`x=[...]` as the C parameters xDescs and xs."""
    arrays = {}
    for name, tensors in lists.items():
        pointers = ctypes.c_void_p * len(tensors)
        arrays[f"{name}Descs"] = pointers(*(api.descriptor(tensor) for tensor in tensors))
        arrays[f"{name}s"] = pointers(*(tensor.data_ptr() for tensor in tensors))
    return arrays


class Refused(Exception):
    def __init__(self, status, message):
        super().__init__(f"status {status}: {message}")
        self.status, self.message = status, message


class Api:
    """`api.raw.f(...)` is the C function. `api.f(x=tensor, ...)` adds handle, descriptors and workspace."""

    def __init__(self, library, header):
        self.raw = ctypes.CDLL(str(library))
        self.text = header.read_text()
        self.prototypes = prototypes(self.text)
        self.enumerators = {name: int(value) for name, value in re.findall(r"(\w+) = (\d+)\b", self.text)}
        for name, parameters in self.prototypes.items():
            self.raw[name]  # Every declared function is exported.
            getattr(self.raw, name).argtypes = [_ctype(c_type) for c_type, _ in parameters]
        self.raw.opsmithGetLastError.restype = self.raw.miopenGetErrorString.restype = ctypes.c_char_p
        self.handle = self.made(self.raw.miopenCreate)

    def made(self, create):
        pointer = ctypes.c_void_p()
        assert create(ctypes.byref(pointer)) == SUCCESS
        return pointer

    def descriptor(self, tensor):
        descriptor = self.made(self.raw.miopenCreateTensorDescriptor)
        if tensor is not None:
            shape, strides = tensor.shape or (1,), tensor.stride() or (1,)
            arrays = [(ctypes.c_size_t * len(shape))(*values) for values in (shape, strides)]
            number = TYPE_NUMBERS[tensor.dtype]
            assert self.raw.miopenSetTensorDescriptorV2(descriptor, number, len(shape), *arrays) == SUCCESS
        return descriptor

    def settings(self, kind, setter=None, **given):
        """A descriptor of a declared type, such as `LRN`."""
        descriptor = self.made(self.raw[f"miopenCreate{kind}Descriptor"])
        name = setter or f"miopenSet{kind}Descriptor"
        self.call(name, **{self.prototypes[name][0][1]: descriptor}, **given)
        return descriptor

    def results(self, name, **given):
        """What a function writes to the pointers that are not given, in order."""
        outputs = {
            parameter: _ctype(c_type.removesuffix("*"))()
            for c_type, parameter in self.prototypes[name]
            if c_type.endswith("*") and parameter not in given
        }
        self.call(name, **given, **{parameter: ctypes.byref(value) for parameter, value in outputs.items()})
        return [value.value for value in outputs.values()]

    def activation(self, mode, *coefficients):
        descriptor = self.made(self.raw.miopenCreateActivationDescriptor)
        number = self.enumerators.get(mode, mode)
        assert self.raw.miopenSetActivationDescriptor(descriptor, number, *coefficients) == SUCCESS
        return descriptor

    def workspace_size(self, name, **given):
        query = re.search(rf"workspace that {name}\(\).*?miopenStatus_t (\w+)\(", self.text, re.DOTALL)[1]
        size = ctypes.c_size_t(1 << 60)
        self.call(query, **{"sizeInBytes": ctypes.byref(size)} | given)
        return size.value

    def call(self, name, **given):
        """Any C parameter may be given by name, in place of what would be filled in."""
        parameters = self.prototypes[name]
        if ("void*", "workspace") in parameters and "workspace" not in given:
            size = self.workspace_size(name, **given)
            given["workspace"] = torch.full((size,), 255, dtype=torch.uint8, device=DEVICE) if size else None
        if "workspace" in given:
            given.setdefault(
                "workspaceSizeInBytes", 0 if given["workspace"] is None else len(given["workspace"])
            )
        given.setdefault("handle", self.handle)
        descriptors = {}
        for c_type, parameter in parameters:
            is_described = c_type.endswith("miopenTensorDescriptor_t") and torch.is_tensor(
                given.get(parameter)
            )
            if is_described or parameter not in given:
                tensor = given[parameter if is_described else parameter.removesuffix("Desc")]
                descriptors[parameter] = self.descriptor(tensor.like if isinstance(tensor, Null) else tensor)
        values = [descriptors.get(p) or self._value(c_type, given[p]) for c_type, p in parameters]
        status = getattr(self.raw, name)(*values)
        for descriptor in descriptors.values():
            self.raw.miopenDestroyTensorDescriptor(descriptor)
        if status != SUCCESS:
            raise Refused(status, self.raw.opsmithGetLastError().decode())

    def _value(self, c_type, value):
        if isinstance(value, torch.Tensor):
            return value.data_ptr()
        if isinstance(value, float) and c_type.endswith("void*"):
            return ctypes.byref(ctypes.c_float(value))
        return (
            None if isinstance(value, Null) else self.enumerators[value] if isinstance(value, str) else value
        )

    def __getattr__(self, name):
        return lambda **given: self.call(name, **given)


def poisoned(*shape, like=None, dtype=torch.float32):
    """A result's buffer, in which an element that is not written shows."""
    if like is not None:
        return torch.full_like(like, torch.nan)
    return torch.full(shape, torch.nan, dtype=dtype, device=DEVICE)


def leaves(*tensors):
    return [tensor.detach().double().requires_grad_() for tensor in tensors]


C99 = ("-x", "c", "-std=c99")
CXX11 = ("-x", "c++", "-std=c++11")


def compile_c(source, language, *flags):
    """Compiles a user's program, with every warning an error."""
    return run(require_program("cc"), *language, "-Wall", "-Wextra", "-pedantic", "-Werror", source, *flags)


def linking(*libraries):
    return ["-x", "none", *libraries, "-lm", *(f"-Wl,-rpath,{library.parent}" for library in libraries)]


def exported(library):
    listing = run(require_program("nm"), "-D", "--defined-only", library).stdout
    return {line.split()[-1] for line in listing.splitlines()}

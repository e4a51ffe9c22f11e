"""A kernel's entry point, in LLVM's language: from a tuple of Python objects to plain values.

The caller has checked their types. Reading arrays here costs far less than through ctypes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from latchhmm.jit.signature import ArrayType, TupleType, Type

BYTE, INT, INDEX = ir.IntType(8), ir.IntType(32), ir.IntType(64)
POINTER = BYTE.as_pointer()
_DOUBLE = ir.DoubleType()
# NumPy's binary interface: after Python's own header, an array has these pointer-sized fields.
_DATA, _N_DIMENSIONS, _SHAPE, _STRIDES = range(4)


class ArrayValue(NamedTuple):
    type: ArrayType
    data: ir.Value
    shape: list[ir.Value]
    strides: list[ir.Value]

    def size(self, builder: ir.IRBuilder) -> ir.Value:
        return reduce(builder.mul, self.shape, INDEX(1))


def llvm_type(dtype: np.dtype) -> ir.Type:
    if dtype.kind == "f":
        return {4: ir.FloatType(), 8: _DOUBLE}[dtype.itemsize]
    return ir.IntType(8 * dtype.itemsize)


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value, **flags: Any) -> Any:
    """Call a function that is defined elsewhere."""
    function = builder.module.globals.get(name)
    if function is None:
        signature = ir.FunctionType(result, [value.type for value in values])
        function = ir.Function(builder.module, signature, name)
    return builder.call(function, values, **flags)


class Entry:
    """`PyObject *symbol(PyObject *arguments)`. Nested tuples are flattened into `values`."""

    def __init__(self, symbol: str, arguments: Type) -> None:
        self.module = ir.Module()
        function = ir.Function(self.module, ir.FunctionType(POINTER, [POINTER]), symbol)
        self.builder = builder = ir.IRBuilder(function.append_basic_block())
        self.values = list(self._unpack(function.args[0], arguments))
        error = call(builder, "PyErr_Occurred", POINTER)  # An integer may have been too large.
        with builder.if_then(builder.icmp_unsigned("!=", error, POINTER(None))):
            builder.ret(POINTER(None))

    @contextmanager
    def without_gil(self) -> Iterator[None]:
        state = call(self.builder, "PyEval_SaveThread", POINTER)
        yield
        call(self.builder, "PyEval_RestoreThread", ir.VoidType(), state)

    def return_nothing(self) -> None:
        empty_format = self.builder.alloca(BYTE)
        self.builder.store(BYTE(0), empty_format)
        signature = ir.FunctionType(POINTER, [POINTER], var_arg=True)
        build = ir.Function(self.module, signature, "Py_BuildValue")
        self.builder.ret(self.builder.call(build, [empty_format]))

    def return_number(self, value: ir.Value, dtype: np.dtype) -> None:
        name, widen, wide = {
            "b": ("PyBool_FromLong", self.builder.zext, INDEX),
            "i": ("PyLong_FromLongLong", self.builder.sext, INDEX),
            "u": ("PyLong_FromUnsignedLongLong", self.builder.zext, INDEX),
            "f": ("PyFloat_FromDouble", self.builder.fpext, _DOUBLE),
        }[dtype.kind]
        self.builder.ret(call(self.builder, name, POINTER, widen(value, wide)))

    def return_bytes(self, start: ir.Value, length: ir.Value) -> None:
        """Bytes stand for an exception, which they hold as a pickle."""
        self.builder.ret(call(self.builder, "PyBytes_FromStringAndSize", POINTER, start, length))

    def _unpack(self, given: ir.Value, of_type: Type) -> Iterator[ArrayValue | ir.Value]:
        if isinstance(of_type, TupleType):
            for i, part in enumerate(of_type.parts):
                item = call(self.builder, "PyTuple_GetItem", POINTER, given, INDEX(i))
                yield from self._unpack(item, part)
        elif isinstance(of_type, ArrayType):
            yield self._array(given, of_type)
        else:
            yield POINTER(None) if of_type is None else self._number(given, of_type)

    def _number(self, given: ir.Value, dtype: np.dtype) -> ir.Value:
        name, wide, narrow = {
            "b": ("PyObject_IsTrue", INT, self.builder.trunc),
            "i": ("PyLong_AsLongLong", INDEX, self.builder.trunc),
            "u": ("PyLong_AsUnsignedLongLongMask", INDEX, self.builder.trunc),
            "f": ("PyFloat_AsDouble", _DOUBLE, self.builder.fptrunc),
        }[dtype.kind]
        return narrow(call(self.builder, name, wide, given), llvm_type(dtype))

    def _array(self, given: ir.Value, of_type: ArrayType) -> ArrayValue:
        builder = self.builder

        def read(pointer: ir.Value, index: int, item: ir.Type) -> ir.Value:
            items = builder.bitcast(pointer, item.as_pointer())
            return builder.load(builder.gep(items, [INDEX(index)]))

        fields = builder.gep(given, [INDEX(object.__basicsize__)])
        shape, strides = (
            [read(read(fields, field, POINTER), axis, INDEX) for axis in range(of_type.ndim)]
            for field in (_SHAPE, _STRIDES)
        )
        data = read(fields, _DATA, llvm_type(of_type.dtype).as_pointer())
        return ArrayValue(of_type, data, shape, strides)

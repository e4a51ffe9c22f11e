"""From a Python function to object code that stands alone. Only this file imports numba."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import binding as llvm
from llvmlite import ir
from numba import types

from latchhmm.jit import machine
from latchhmm.jit.entry import INDEX, INT, POINTER, ArrayValue, Entry, call, llvm_type
from latchhmm.jit.signature import ArrayType, Kind, TupleType, Type, type_of

# Full fast-math would assume away the infinities that log-probabilities rely on.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
_NO_WRAPPERS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_USER_EXCEPTION = 1  # One of numba's return codes.

# What numba's code asks of its runtime, on the C library. An array's data follows its header,
# of which numba reads the count of references, at 0, and the address of the data, at 24.
_RUNTIME = """
declare ptr @malloc(i64)
declare void @free(ptr)
declare double @lgamma(double)

define ptr @NRT_MemInfo_alloc_aligned(i64 %size, i32 %alignment) {
  %total = add nuw i64 %size, 128
  %header = call ptr @malloc(i64 %total)
  %failed = icmp eq ptr %header, null
  br i1 %failed, label %done, label %fill
fill:
  %end = getelementptr i8, ptr %header, i64 127
  %data = call ptr @llvm.ptrmask.p0.i64(ptr %end, i64 -64)
  %field = getelementptr i8, ptr %header, i64 24
  store i64 1, ptr %header
  store ptr %data, ptr %field
  br label %done
done:
  ret ptr %header
}

define void @NRT_MemInfo_call_dtor(ptr %header) {
  call void @free(ptr %header)
  ret void
}

define double @numba_lgamma(double %x) {
  %y = call double @lgamma(double %x)
  ret double %y
}
"""


def object_code(kernel: Any, kind: Kind, symbol: str) -> bytes:
    arguments = type_of(kind)
    signature = tuple(_numba_type(arguments))
    dispatcher = _dispatcher(kernel)
    dispatcher.compile(signature)
    compiled = dispatcher.overloads[signature]
    if compiled.library.has_dynamic_globals:  # As under NUMBA_OPT=0, which leaves dead code in.
        raise machine.NeedsRuntimeError(f"{symbol} holds an address within this process")
    entry = Entry(symbol, arguments)
    _call(entry, compiled.fndesc.mangled_name, compiled.signature.return_type)
    module = llvm.parse_assembly(str(entry.module))
    module.link_in(llvm.parse_assembly(dispatcher.inspect_llvm(signature)))
    module.link_in(llvm.parse_assembly(_RUNTIME))
    return machine.object_code(module, symbol, optimise=False)


def uncached(kernel: Any) -> Callable[[tuple[Any, ...]], Any]:
    """An entry point by way of numba itself, for code that cannot stand alone."""
    dispatcher = numba.njit(kernel.function, nogil=True, **_OPTIONS)
    return lambda arguments: dispatcher(*arguments)


def type_of_kernel(kernel: Any) -> types.Type:
    return numba.typeof(_dispatcher(kernel))


@cache
def _dispatcher(kernel: Any) -> Any:
    inlining: dict[str, Any] = {"_nrt": False, "forceinline": True} if kernel.is_inlined else {}
    return numba.njit(kernel.function, **_NO_WRAPPERS, **_OPTIONS, **inlining)


def _numba_type(of_type: Type) -> Any:
    if isinstance(of_type, TupleType):
        parts = [_numba_type(part) for part in of_type.parts]
        return types.BaseTuple.from_types(parts, of_type.of_class)
    if isinstance(of_type, ArrayType):
        layout: Any = "C" if of_type.is_contiguous else "A"
        return types.Array(numba.from_dtype(of_type.dtype), of_type.ndim, layout)
    return types.none if of_type is None else numba.from_dtype(of_type)


def _call(entry: Entry, name: str, returns: types.Type) -> None:
    """By numba's convention: `status name(result *, exception **, arguments...)`."""
    builder = entry.builder
    returns = types.unliteral(returns)
    if not isinstance(returns, types.NoneType | types.Number | types.Boolean):
        raise TypeError(f"a kernel returns nothing or one number, not {returns}")
    dtype = None if returns == types.none else np.dtype(returns.name)
    result = builder.alloca(POINTER if dtype is None else llvm_type(dtype))
    exception = builder.alloca(ir.LiteralStructType([POINTER, INT]).as_pointer())
    values = [part for value in entry.values for part in _flattened(builder, value)]
    with entry.without_gil():
        status = call(builder, name, INT, result, exception, *values)
    with builder.if_then(builder.icmp_signed("==", status, INT(_USER_EXCEPTION))):
        pickled = builder.load(builder.load(exception))
        start, length = (builder.extract_value(pickled, i) for i in range(2))
        entry.return_bytes(start, builder.zext(length, INDEX))
    if dtype is None:
        entry.return_nothing()
    else:
        entry.return_number(builder.load(result), dtype)


def _flattened(builder: ir.IRBuilder, value: ArrayValue | ir.Value) -> Iterator[ir.Value]:
    if not isinstance(value, ArrayValue):
        yield value
        return
    yield from (POINTER(None), POINTER(None))  # It has no owner, so no references are counted.
    yield value.size(builder)
    yield from (INDEX(value.type.dtype.itemsize), value.data, *value.shape, *value.strides)

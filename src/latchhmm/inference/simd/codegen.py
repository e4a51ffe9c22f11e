"""Kernels with explicit SIMD vectors, written as Python that runs once, at compile time.

Numba does not vectorise a short loop over lanes, so these kernels emit LLVM vector types, which
LLVM lowers to whatever the CPU has. Arithmetic on a `Value` emits an instruction. Arithmetic on
Python ints happens at once. So a loop over Python ints unrolls, and the same source serves both
one known shape and any shape.
"""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from latchhmm.jit import kernel

INDEX = ir.IntType(64)
_FLUSH_DENORMALS = 0x8040


def _operator(on_ints: str, on_floats: str, reflected: bool = False) -> Callable[..., "Value"]:
    def apply(self: "Value", other: Any) -> "Value":
        operands = [self.ir, self.like(other)][:: -1 if reflected else 1]
        if self.ir.type == INDEX:
            return Value(self.builder, getattr(self.builder, on_ints)(*operands))
        return Value(self.builder, getattr(self.builder, on_floats)(*operands, flags=["contract"]))

    return apply


def _comparison(symbol: str) -> Callable[..., "Value"]:
    def apply(self: "Value", other: Any) -> "Value":
        return Value(self.builder, self.builder.icmp_signed(symbol, self.ir, self.like(other)))

    return apply


class Value:
    """An integer, or a vector of floats, that is known only at run time."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.ir = builder, value

    def like(self, other: Any) -> ir.Value:
        return other.ir if isinstance(other, Value) else _constant(self.ir.type, other)

    __add__ = __radd__ = _operator("add", "fadd")
    __sub__ = _operator("sub", "fsub")
    __rsub__ = _operator("sub", "fsub", reflected=True)
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __floordiv__ = __truediv__ = _operator("sdiv", "fdiv")
    __rtruediv__ = _operator("sdiv", "fdiv", reflected=True)
    __lt__ = _comparison("<")
    __ge__ = _comparison(">=")

    def minimum(self, other: Any) -> "Value":
        smaller = self.builder.select((self < other).ir, self.ir, self.like(other))
        return Value(self.builder, smaller)

    def spread(self, lanes: int) -> "Value":
        """A vector with this one's first lane in each of `lanes` lanes."""
        mask = _constant(ir.VectorType(ir.IntType(32), lanes), 0)
        return Value(self.builder, self.builder.shuffle_vector(self.ir, self.ir, mask))

    def spread_to(self, array: "Array") -> "Value":
        """This vector, spread if it has fewer lanes than `array`."""
        return self if self.ir.type.count == array.lanes else self.spread(array.lanes)

    def total(self) -> "Value":
        """The sum over lanes, as a vector of one lane."""
        element = self.ir.type.element
        signature = ir.FunctionType(element, [element, self.ir.type])
        name = f"llvm.vector.reduce.fadd.v{self.ir.type.count}{element.intrinsic_name}"
        reduce = cgutils.get_or_insert_function(self.builder.module, signature, name)
        total = self.builder.call(reduce, [element(-0.0), self.ir], fastmath=["reassoc"])
        return Value(self.builder, self.builder.bitcast(total, ir.VectorType(element, 1)))

    def double(self) -> "Value":
        wide = ir.VectorType(ir.DoubleType(), self.ir.type.count)
        return Value(self.builder, self.builder.fpext(self.ir, wide))

    def frexp(self) -> tuple["Value", "Value"]:
        """Split positive doubles into a mantissa in [1, 2) and a power of two."""
        builder, floats = self.builder, self.ir.type
        ints = ir.VectorType(INDEX, floats.count)
        bits = builder.bitcast(self.ir, ints)
        fraction = builder.and_(bits, _constant(ints, (1 << 52) - 1))
        mantissa = builder.bitcast(builder.or_(fraction, _constant(ints, 1023 << 52)), floats)
        # AVX2 cannot convert 64-bit ints, so read the exponent as the low bits of 2**52.
        biased = builder.or_(builder.lshr(bits, _constant(ints, 52)), _constant(ints, 1075 << 52))
        exponent = Value(builder, builder.bitcast(biased, floats)) - (2.0**52 + 1023)
        return Value(builder, mantissa), exponent


class Array:
    """A flat array of integers, or of floats read as consecutive vectors of `lanes`."""

    def __init__(self, builder: ir.IRBuilder, pointer: ir.Value, item: ir.Type, lanes: int) -> None:
        self.builder, self.pointer, self.item, self.lanes = builder, pointer, item, lanes

    def __add__(self, index: Any) -> "Array":
        is_index = isinstance(self.item, ir.IntType)
        offset = index if is_index else index * self.lanes
        offset = offset.ir if isinstance(offset, Value) else INDEX(int(offset))
        pointer = self.builder.gep(self.pointer, [offset], inbounds=True)
        return Array(self.builder, pointer, self.item, self.lanes)

    def __getitem__(self, index: Any) -> Value:
        if isinstance(self.item, ir.IntType):
            loaded = self.builder.load((self + index).pointer)
            return Value(self.builder, self.builder.sext(loaded, INDEX))
        return Value(self.builder, self.builder.load(self._vector(index), align=4))

    def __setitem__(self, index: Any, value: Value) -> None:
        if isinstance(self.item, ir.IntType):
            self.builder.store(self.builder.trunc(value.ir, self.item), (self + index).pointer)
        else:
            self.builder.store(value.ir, self._vector(index), align=4)

    def in_lanes(self, lanes: int) -> "Array":
        return Array(self.builder, self.pointer, self.item, lanes)

    def filled(self, number: float) -> Value:
        """A constant vector of this array's type."""
        return Value(self.builder, _constant(ir.VectorType(self.item, self.lanes), number))

    def _vector(self, index: Any) -> ir.Value:
        vector = ir.VectorType(self.item, self.lanes)
        return self.builder.bitcast((self + index).pointer, vector.as_pointer())


class Variable:
    """A value that may change inside a run-time loop or branch."""

    def __init__(self, initial: Value) -> None:
        self._builder = initial.builder
        self._slot = cgutils.alloca_once(self._builder, initial.ir.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(self._builder, self._builder.load(self._slot))

    @value.setter
    def value(self, value: Value) -> None:
        self._builder.store(value.ir, self._slot)


def each(*bounds: Any) -> Iterator[Any]:
    """`range(stop)` or `range(start, stop)`: unrolled for Python ints, a real loop otherwise."""
    running = next((bound for bound in bounds if isinstance(bound, Value)), None)
    if running is None:
        yield from range(*bounds)
        return
    start, stop = map(running.like, (0, *bounds)[-2:])
    with cgutils.for_range(running.builder, stop, start=start) as loop:
        yield Value(running.builder, loop.index)


@contextmanager
def when(condition: Value) -> Iterator[None]:
    with condition.builder.if_then(condition.ir):
        yield


def registers(like: Array, length: int) -> Array:
    """A local array. Indexed by Python ints alone, it never touches memory."""
    storage = cgutils.alloca_once(like.builder, ir.ArrayType(like.item, length * like.lanes))
    pointer = like.builder.bitcast(storage, like.item.as_pointer())
    return Array(like.builder, pointer, like.item, like.lanes)


@cache
def has_wide_vectors() -> bool:
    """Whether the CPU that numba compiles for has 64-byte registers."""
    return "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros whose vectors never straddle a cache line."""
    n_bytes = np.dtype(dtype).itemsize
    for length in shape:
        n_bytes *= length
    raw = np.zeros(n_bytes + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % 64)


def compile_staged(body: Callable[..., None], name: str, lanes: int) -> Any:
    """Compile `body(*arguments)`, which gets an `Array` or a `Value` for each argument.

    Arrays must be contiguous and must not overlap. `name` must identify the code that `body`
    emits, since it names the cache file.
    """

    @intrinsic
    def emit(_: Any, arguments: Any) -> Any:
        return types.none(arguments), lambda *args: _lower(body, lanes, *args)

    # A cache file for each kernel: processes that add to one index at once can corrupt it.
    entry = FunctionType(_entry.__code__, {"_emit": emit, "__name__": __name__})
    entry.__qualname__ = f"{name}_{_source_digest(body.__module__)}"
    return kernel(entry)


_emit: Any = None  # Each compiled copy of `_entry` has its own.


def _entry(*arguments: Any) -> None:
    _emit(arguments)


@cache
def _source_digest(module: str) -> str:
    """Numba notices edits to this file only, so the name covers the body's file."""
    return hashlib.sha256(inspect.getsource(sys.modules[module]).encode()).hexdigest()[:8]


def _lower(
    body: Callable[..., None], lanes: int, context: Any, builder: Any, signature: Any, args: Any
) -> Any:
    kinds = signature.args[0].types
    values = [
        context.make_array(kind)(context, builder, value).data
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(kinds, cgutils.unpack_tuple(builder, args[0]), strict=True)
    ]
    # A function of its own, because only arguments can be declared not to overlap.
    function_type = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    function = ir.Function(builder.module, function_type, builder.module.get_unique_name("staged"))
    function.linkage = "internal"
    function.attributes.add("noinline")
    inner = ir.IRBuilder(function.append_basic_block())
    arguments: list[Array | Value] = []
    for kind, argument in zip(kinds, function.args, strict=True):
        if isinstance(kind, types.Array):
            if kind.layout != "C":
                raise TypeError("staged kernels take contiguous arrays")
            argument.add_attribute("noalias")
            arguments.append(Array(inner, argument, context.get_data_type(kind.dtype), lanes))
        else:
            arguments.append(Value(inner, argument))
    body(*arguments)
    inner.ret_void()
    with _denormals_flushed(builder):
        builder.call(function, values)
    return context.get_dummy_value()


@contextmanager
def _denormals_flushed(builder: ir.IRBuilder) -> Iterator[None]:
    """Denormals are slow on x86, and states that die away pass through them."""
    if not binding.get_process_triple().startswith("x86_64"):
        yield
        return
    word = ir.IntType(32)
    slot = cgutils.alloca_once(builder, word)
    signature = ir.FunctionType(ir.VoidType(), [slot.type])
    read = cgutils.get_or_insert_function(builder.module, signature, "llvm.x86.sse.stmxcsr")
    write = cgutils.get_or_insert_function(builder.module, signature, "llvm.x86.sse.ldmxcsr")
    builder.call(read, [slot])
    saved = builder.load(slot)
    builder.store(builder.or_(saved, word(_FLUSH_DENORMALS)), slot)
    builder.call(write, [slot])
    yield
    builder.store(saved, slot)
    builder.call(write, [slot])


def _constant(kind: ir.Type, number: float) -> ir.Constant:
    if isinstance(kind, ir.VectorType):
        return ir.Constant(kind, [kind.element(number)] * kind.count)
    return ir.Constant(kind, int(number))

"""Kernels with explicit SIMD vectors, written as Python that runs once, at compile time.

Numba does not vectorise a short loop over lanes, so these kernels emit LLVM vector types, which
LLVM lowers to whatever the CPU has. Arithmetic on a `Value` emits an instruction. Arithmetic on
Python ints happens at once. So a loop over Python ints unrolls, and the same source serves both
one known shape and any shape.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from llvmlite import binding, ir

from latchhmm.jit import Kernel, machine
from latchhmm.jit.entry import INDEX, INT, ArrayValue, Entry, call
from latchhmm.jit.signature import Kind, type_of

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

    def maximum(self, other: "Value") -> "Value":
        """Of floats, lane by lane."""
        is_larger = self.builder.fcmp_ordered(">", self.ir, other.ir)
        return Value(self.builder, self.builder.select(is_larger, self.ir, other.ir))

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
        name = f"llvm.vector.reduce.fadd.v{self.ir.type.count}{element.intrinsic_name}"
        total = call(self.builder, name, element, element(-0.0), self.ir, fastmath=["reassoc"])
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
        self._slot = _local(self._builder, initial.ir.type)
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
    builder = running.builder
    index = Variable(Value(builder, start))
    test, body, end = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    now = index.value
    builder.cbranch(builder.icmp_signed("<", now.ir, stop), body, end)
    builder.position_at_end(body)
    yield now
    index.value = Value(builder, builder.add(now.ir, INDEX(1), flags=["nsw"]))
    builder.branch(test)
    builder.position_at_end(end)


@contextmanager
def when(condition: Value) -> Iterator[None]:
    with condition.builder.if_then(condition.ir):
        yield


def registers(like: Array, length: int) -> Array:
    """A local array. Indexed by Python ints alone, it never touches memory."""
    storage = _local(like.builder, ir.ArrayType(like.item, length * like.lanes))
    pointer = like.builder.bitcast(storage, like.item.as_pointer())
    return Array(like.builder, pointer, like.item, like.lanes)


def has_wide_vectors() -> bool:
    """Whether the CPU that kernels are compiled for has 64-byte registers."""
    return machine.target().cpu == "x86-64-v4" or "+avx512f" in machine.target().features


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Zeros whose vectors never straddle a cache line."""
    n_bytes = np.dtype(dtype).itemsize
    for length in shape:
        n_bytes *= length
    raw = np.zeros(n_bytes + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % 64)


def compile_staged(body: Callable[..., None], name: str, lanes: int) -> Any:
    """The kernel that `body(*arguments)` emits, given an `Array` or a `Value` for each argument.

    Arrays must be contiguous and must not overlap.
    """

    def emit(builder: ir.IRBuilder) -> None:
        body(*(_wrapped(builder, argument, lanes) for argument in builder.function.args))

    emit.__name__ = name
    return _Staged(emit)


class _Staged(Kernel):
    def compile(self, kind: Kind, symbol: str) -> bytes:
        entry = Entry(symbol, type_of(kind))
        if any(isinstance(x, ArrayValue) and not x.type.is_contiguous for x in entry.values):
            raise TypeError("staged kernels take contiguous arrays")
        values = [x.data if isinstance(x, ArrayValue) else x for x in entry.values]
        # A function of its own, because only arguments can be declared not to overlap.
        signature = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        function = ir.Function(entry.module, signature, "staged")
        function.attributes.add("noinline")
        locals_block, first = function.append_basic_block(), function.append_basic_block()
        ir.IRBuilder(locals_block).branch(first)
        self.function(builder := ir.IRBuilder(first))
        builder.ret_void()
        with entry.without_gil(), _denormals_flushed(entry.builder):
            entry.builder.call(function, values)
        entry.return_nothing()
        return machine.object_code(binding.parse_assembly(str(entry.module)), symbol, optimise=True)


def _wrapped(builder: ir.IRBuilder, argument: ir.Argument, lanes: int) -> Array | Value:
    if not isinstance(argument.type, ir.PointerType):
        return Value(builder, argument)
    argument.add_attribute("noalias")
    return Array(builder, argument, argument.type.pointee, lanes)


def _local(builder: ir.IRBuilder, of_type: ir.Type) -> ir.Value:
    """Room in the function's first block, which LLVM then turns into registers."""
    with builder.goto_entry_block():
        return builder.alloca(of_type)


@contextmanager
def _denormals_flushed(builder: ir.IRBuilder) -> Iterator[None]:
    """Denormals are slow on x86, and states that die away pass through them."""
    if not machine.target().triple.startswith("x86_64"):
        yield
        return
    slot = builder.alloca(INT)
    call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), slot)
    saved = builder.load(slot)
    builder.store(builder.or_(saved, INT(_FLUSH_DENORMALS)), slot)
    call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), slot)
    yield
    builder.store(saved, slot)
    call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), slot)


def _constant(kind: ir.Type, number: float) -> ir.Constant:
    if isinstance(kind, ir.VectorType):
        return ir.Constant(kind, [kind.element(number)] * kind.count)
    return ir.Constant(kind, int(number))

"""Kernels with explicit SIMD vectors, written as Python that runs once, at compile time.

Numba does not vectorise a short loop over lanes, so these kernels emit LLVM vector types, which
LLVM lowers to whatever the CPU has. Arithmetic on a `Value` emits an instruction. Arithmetic on
Python ints happens at once. So a loop over Python ints unrolls, and the same source serves both
one known shape and any shape.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any

import numpy as np
from llvmlite import binding, ir

from latchhmm.jit import Kernel, machine
from latchhmm.jit.entry import INDEX, INT, ArrayValue, Entry, call
from latchhmm.jit.signature import Kind, type_of

_FLUSH_DENORMALS = 0x8040
_SHORT_ROW = 12


def _operator(on_ints: str, on_floats: str, reflected: bool = False) -> Callable[..., "Value"]:
    def apply(self: "Value", other: Any) -> "Value":
        operands = [self.ir, self.like(other)][:: -1 if reflected else 1]
        if self.ir.type == INDEX:
            return Value(self.builder, getattr(self.builder, on_ints)(*operands))
        return Value(self.builder, getattr(self.builder, on_floats)(*operands, flags=["contract"]))

    return apply


def _comparison(symbol: str) -> Callable[..., "Value"]:
    def apply(self: "Value", other: Any) -> "Value":
        compare = self.builder.icmp_signed if self.ir.type == INDEX else self.builder.fcmp_ordered
        return Value(self.builder, compare(symbol, self.ir, self.like(other)))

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
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")

    def choose(self, if_true: Any, if_false: Any) -> "Value":
        """By this comparison, lane by lane. One of the two may be a constant."""
        like = (if_true if isinstance(if_true, Value) else if_false).like
        return Value(self.builder, self.builder.select(self.ir, like(if_true), like(if_false)))

    def minimum(self, other: Any) -> "Value":
        return (self < other).choose(self, other)

    def maximum(self, other: Any) -> "Value":
        return (self > other).choose(self, other)

    def spread(self, lanes: int) -> "Value":
        """A vector with this integer, or this vector's first lane, in each of `lanes` lanes."""
        vector, mask = self.ir, _constant(ir.VectorType(INT, lanes), 0)
        if vector.type == INDEX:
            vector = self.builder.bitcast(vector, ir.VectorType(INDEX, 1))
        return Value(self.builder, self.builder.shuffle_vector(vector, vector, mask))

    def first(self) -> "Value":
        """The first lane of a vector of integers."""
        return Value(self.builder, self.builder.extract_element(self.ir, INT(0)))

    def spread_to(self, array: "Array") -> "Value":
        """This vector, spread if it has fewer lanes than `array`."""
        return self if self.ir.type.count == array.lanes else self.spread(array.lanes)

    def total(self) -> "Value":
        """The sum over lanes, as a vector of one lane."""
        return self._reduced("fadd", "reassoc", self.ir.type.element(-0.0))

    def greatest(self) -> "Value":
        """Likewise, of lanes without NaN."""
        return self._reduced("fmax", "nnan")

    def _reduced(self, operation: str, flag: str, *first: ir.Value) -> "Value":
        element = self.ir.type.element
        name = f"llvm.vector.reduce.{operation}.v{self.ir.type.count}{element.intrinsic_name}"
        result = call(self.builder, name, element, *first, self.ir, fastmath=[flag, "nsz"])
        return Value(self.builder, self.builder.bitcast(result, ir.VectorType(element, 1)))

    def double(self) -> "Value":
        wide = ir.VectorType(ir.DoubleType(), self.ir.type.count)
        return Value(self.builder, self.builder.fpext(self.ir, wide))

    def power_of_two(self) -> "Value":
        """Two to the whole numbers that are the lowest bits of these doubles."""
        builder, ints = self.builder, ir.VectorType(INDEX, self.ir.type.count)
        biased = builder.add(builder.bitcast(self.ir, ints), _constant(ints, 1023))
        bits = builder.shl(biased, _constant(ints, 52))
        return Value(builder, builder.bitcast(bits, self.ir.type))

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
        if value.ir.type == INDEX:
            self.builder.store(self.builder.trunc(value.ir, self.item), (self + index).pointer)
        else:
            self.builder.store(value.ir, self._vector(index), align=4)

    def in_lanes(self, lanes: int) -> "Array":
        return Array(self.builder, self.pointer, self.item, lanes)

    def at(self, offset: Any) -> "Array":
        """From this many numbers on, rather than vectors."""
        return (self.in_lanes(1) + offset).in_lanes(self.lanes)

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
def when(condition: Value, likely: bool | None = None) -> Iterator[None]:
    """Of integers, or of vectors of one lane."""
    builder = condition.builder
    with builder.if_then(builder.bitcast(condition.ir, ir.IntType(1)), likely):
        yield


def registers(like: Array, length: int) -> Array:
    """A local array. Indexed by Python ints alone, it never touches memory."""
    storage = _local(like.builder, ir.ArrayType(like.item, length * like.lanes))
    pointer = like.builder.bitcast(storage, like.item.as_pointer())
    return Array(like.builder, pointer, like.item, like.lanes)


def sums_of(vectors: list[Value]) -> Value:
    """The sum of each of as many vectors as they have lanes, side by side."""
    builder, n, span = vectors[0].builder, len(vectors), 1
    while len(vectors) > 1:
        low = [n + i - span if i & span else i for i in range(n)]
        masks = [ir.VectorType(INT, n)(lanes) for lanes in (low, [i + span for i in low])]
        halves = [
            [Value(builder, builder.shuffle_vector(one.ir, other.ir, mask)) for mask in masks]
            for one, other in zip(vectors[::2], vectors[1::2], strict=True)
        ]
        vectors, span = [first + second for first, second in halves], 2 * span
    return vectors[0]


def has_wide_vectors() -> bool:
    """Whether the CPU that kernels are compiled for has 64-byte registers."""
    return machine.target().cpu == "x86-64-v4" or "+avx512f" in machine.target().features


def covering(n: Any, lanes: int) -> Iterator[Any]:
    """Where vectors begin that cover a row of `n`. The last may overlap the one before."""
    for k in each((n - 1) // lanes):
        yield k * lanes
    yield n - lanes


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


def over_rows(body: Callable[..., None]) -> Callable[..., None]:
    """A kernel for rows of `n` numbers, its first argument. Its arrays have lanes for `covering`
    a row: a power of two, since LLVM takes other vectors apart. A small `n` is a Python int."""

    @cache
    def compiled(known: int, lanes: int) -> Any:
        def for_length(n: Value, *values: Any) -> None:
            body(known or n, *values)

        return compile_staged(for_length, f"{body.__name__}_{known}_{lanes}", lanes)

    @wraps(body)
    def run(n: int, *arguments: Any) -> None:
        known, most = (n, 4) if n <= _SHORT_ROW else (0, 16)
        compiled(known, 1 << min(max(n, 1), most).bit_length() - 1)(n, *arguments)

    return run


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

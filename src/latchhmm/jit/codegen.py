"""Kernels with explicit SIMD vectors, written as Python that runs once, at compile time.

Numba does not vectorise a short loop over lanes, so these kernels emit LLVM vector types, which
LLVM lowers to whatever the CPU has. Arithmetic on an `Operand` emits an instruction. Arithmetic on
Python ints happens at once. So a loop over Python ints unrolls, and the same source serves both
one known shape and any shape.
"""

import math
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, wraps
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir

from latchhmm.jit import Kernel, machine
from latchhmm.jit.entry import BYTE, INDEX, INT, POINTER, ArrayValue, Entry, call
from latchhmm.jit.signature import Kind, type_of

_FLUSH_DENORMALS = 0x8040
_SHORT_ROW = 12
_FLAG = ir.IntType(1)


def _operator(on_ints: str, on_floats: str, reflected: bool = False) -> Callable[..., "Operand"]:
    def apply(self: "Operand", other: Any) -> "Operand":
        operands = [self.ir, self.like(other)]
        if reflected:
            operands.reverse()
        if self.ir.type == INDEX:
            return Operand(self.builder, getattr(self.builder, on_ints)(*operands))
        return Operand(
            self.builder, getattr(self.builder, on_floats)(*operands, flags=["contract"])
        )

    return apply


def _comparison(symbol: str) -> Callable[..., "Operand"]:
    def apply(self: "Operand", other: Any) -> "Operand":
        compare = self.builder.icmp_signed if self.ir.type == INDEX else self.builder.fcmp_ordered
        return Operand(self.builder, compare(symbol, self.ir, self.like(other)))

    return apply


class Operand:
    """An integer, or a vector of floats, that is known only at run time."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.ir = builder, value

    def like(self, other: Any) -> ir.Value:
        return other.ir if isinstance(other, Operand) else _constant(self.ir.type, other)

    __add__ = __radd__ = _operator("add", "fadd")
    __sub__ = _operator("sub", "fsub")
    __rsub__ = _operator("sub", "fsub", reflected=True)
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __floordiv__ = __truediv__ = _operator("sdiv", "fdiv")
    __rtruediv__ = _operator("sdiv", "fdiv", reflected=True)
    __lt__ = _comparison("<")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")

    def choose(self, if_true: Any, if_false: Any) -> "Operand":
        """By this comparison, lane by lane. One of the two may be a constant."""
        like = (if_true if isinstance(if_true, Operand) else if_false).like
        return Operand(self.builder, self.builder.select(self.ir, like(if_true), like(if_false)))

    def minimum(self, other: Any) -> "Operand":
        return (self < other).choose(self, other)

    def maximum(self, other: Any) -> "Operand":
        return (self > other).choose(self, other)

    def spread(self, lanes: int) -> "Operand":
        """A vector with this integer, or this vector's first lane, in each of `lanes` lanes."""
        vector = self.ir
        if vector.type == INDEX:
            vector = self.builder.bitcast(vector, ir.VectorType(INDEX, 1))
        return Operand(self.builder, vector).shuffled([0] * lanes)

    def shuffled(self, lanes: list[int]) -> "Operand":
        """A vector of these lanes of this one."""
        mask = ir.VectorType(INT, len(lanes))(lanes)
        return Operand(self.builder, self.builder.shuffle_vector(self.ir, self.ir, mask))

    def first(self) -> "Operand":
        """The first lane of a vector of integers."""
        return Operand(self.builder, self.builder.extract_element(self.ir, INT(0)))

    def spread_to(self, array: "Array") -> "Operand":
        """This vector, spread if it has fewer lanes than `array`."""
        return self if self.ir.type.count == array.lanes else self.spread(array.lanes)

    def total(self) -> "Operand":
        """The sum over lanes, as a vector of one lane."""
        return self._reduced("fadd", "reassoc", self.ir.type.element(-0.0))

    def greatest(self) -> "Operand":
        """Likewise, of lanes without NaN."""
        return self._reduced("fmax", "nnan")

    def _reduced(self, operation: str, flag: str, *first: ir.Value) -> "Operand":
        element = self.ir.type.element
        name = f"llvm.vector.reduce.{operation}.v{self.ir.type.count}{element.intrinsic_name}"
        result = call(self.builder, name, element, *first, self.ir, fastmath=[flag, "nsz"])
        return Operand(self.builder, self.builder.bitcast(result, ir.VectorType(element, 1)))

    def double(self) -> "Operand":
        wide = ir.VectorType(ir.DoubleType(), self.ir.type.count)
        return Operand(self.builder, self.builder.fpext(self.ir, wide))

    def power_of_two(self) -> "Operand":
        """Two to the whole numbers that are the lowest bits of these doubles."""
        builder = self.builder
        ints = ir.VectorType(INDEX, self.ir.type.count)
        biased = builder.add(builder.bitcast(self.ir, ints), _constant(ints, 1023))
        bits = builder.shl(biased, _constant(ints, 52))
        return Operand(builder, builder.bitcast(bits, self.ir.type))

    def frexp(self) -> tuple["Operand", "Operand"]:
        """Split positive doubles into a mantissa in [1, 2) and a power of two."""
        builder, floats = self.builder, self.ir.type
        ints = ir.VectorType(INDEX, floats.count)
        bits = builder.bitcast(self.ir, ints)
        fraction = builder.and_(bits, _constant(ints, (1 << 52) - 1))
        mantissa = builder.bitcast(builder.or_(fraction, _constant(ints, 1023 << 52)), floats)
        # AVX2 cannot convert 64-bit ints, so read the exponent as the low bits of 2**52.
        biased = builder.or_(builder.lshr(bits, _constant(ints, 52)), _constant(ints, 1075 << 52))
        exponent = Operand(builder, builder.bitcast(biased, floats)) - (2.0**52 + 1023)
        return Operand(builder, mantissa), exponent


class _Bounds(NamedTuple):
    """The memory of one array."""

    start: ir.Value
    end: ir.Value


@dataclass(frozen=True)
class Array:
    """A flat array of integers, or of floats read as consecutive vectors of `lanes`."""

    builder: ir.IRBuilder
    pointer: ir.Value
    item: ir.Type
    lanes: int
    bounds: _Bounds | None  # None unless they are checked

    def __add__(self, index: Any) -> "Array":
        is_index = isinstance(self.item, ir.IntType)
        offset = index if is_index else index * self.lanes
        offset = offset.ir if isinstance(offset, Operand) else INDEX(int(offset))
        pointer = self.builder.gep(self.pointer, [offset], inbounds=self.bounds is None)
        return replace(self, pointer=pointer)

    def __getitem__(self, index: Any) -> Operand:
        if isinstance(self.item, ir.IntType):
            loaded = self.builder.load(self._address(index, self.item))
            return Operand(self.builder, self.builder.sext(loaded, INDEX))
        address = self._address(index, ir.VectorType(self.item, self.lanes))
        return Operand(self.builder, self.builder.load(address, align=4))

    def __setitem__(self, index: Any, value: Operand) -> None:
        if value.ir.type == INDEX:
            narrow = self.builder.trunc(value.ir, self.item)
            self.builder.store(narrow, self._address(index, self.item))
        else:
            address = self._address(index, ir.VectorType(self.item, self.lanes))
            self.builder.store(value.ir, address, align=4)

    def as_doubles(self, lanes: int) -> Operand:
        """The first few of these integers, as doubles."""
        integers = self.builder.load(self._address(0, ir.VectorType(self.item, lanes)), align=4)
        doubles = ir.VectorType(ir.DoubleType(), lanes)
        return Operand(self.builder, self.builder.sitofp(integers, doubles))

    def in_lanes(self, lanes: int) -> "Array":
        return replace(self, lanes=lanes)

    def at(self, offset: Any) -> "Array":
        """From this many numbers on, rather than vectors."""
        return (self.in_lanes(1) + offset).in_lanes(self.lanes)

    def filled(self, number: float) -> Operand:
        """A constant vector of this array's type."""
        return Operand(self.builder, _constant(ir.VectorType(self.item, self.lanes), number))

    def _address(self, index: Any, of_type: ir.Type) -> ir.Value:
        """Where bounds are checked, an index beyond them ends the kernel."""
        builder = self.builder
        first = (self + index).pointer
        if self.bounds:
            end = builder.gep(first, [INDEX(getattr(of_type, "count", 1))])
            is_before = builder.icmp_unsigned("<", first, self.bounds.start)
            is_after = builder.icmp_unsigned(">", end, self.bounds.end)
            inside, outside = builder.append_basic_block(), builder.append_basic_block()
            builder.cbranch(builder.or_(is_before, is_after), outside, inside)
            ir.IRBuilder(outside).ret(_FLAG(True))
            builder.position_at_end(inside)
        return builder.bitcast(first, of_type.as_pointer())


class Variable:
    """A value that may change inside a run-time loop or branch."""

    def __init__(self, initial: Operand) -> None:
        self._builder = initial.builder
        self._slot = _local(self._builder, initial.ir.type)
        self.value = initial

    @property
    def value(self) -> Operand:
        return Operand(self._builder, self._builder.load(self._slot))

    @value.setter
    def value(self, value: Operand) -> None:
        self._builder.store(value.ir, self._slot)


def each(*bounds: Any) -> Iterator[Any]:
    """`range(stop)` or `range(start, stop)`: unrolled for Python ints, a real loop otherwise."""
    running = next((bound for bound in bounds if isinstance(bound, Operand)), None)
    if running is None:
        yield from range(*bounds)
        return
    start = running.like(bounds[0] if len(bounds) == 2 else 0)
    stop = running.like(bounds[-1])
    builder = running.builder
    index = Variable(Operand(builder, start))
    test, body, end = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    now = index.value
    builder.cbranch(builder.icmp_signed("<", now.ir, stop), body, end)
    builder.position_at_end(body)
    yield now
    index.value = Operand(builder, builder.add(now.ir, INDEX(1), flags=["nsw"]))
    builder.branch(test)
    builder.position_at_end(end)


@contextmanager
def when(condition: Operand, likely: bool | None = None) -> Iterator[None]:
    """Of vectors, the condition need hold in only one lane."""
    builder = condition.builder
    bits = builder.bitcast(condition.ir, ir.IntType(getattr(condition.ir.type, "count", 1)))
    with builder.if_then(builder.icmp_unsigned("!=", bits, bits.type(0)), likely):
        yield


def registers(like: Array, length: int) -> Array:
    """A local array. Indexed by Python ints alone, it never touches memory."""
    size = length * like.lanes
    storage = _local(like.builder, ir.ArrayType(like.item, size))
    pointer = like.builder.bitcast(storage, like.item.as_pointer())
    return _array(like.builder, pointer, INDEX(size), like.lanes)


def sums_of(vectors: list[Operand]) -> Operand:
    """The sum of each of as many vectors as they have lanes, side by side."""
    builder = vectors[0].builder
    n = len(vectors)
    span = 1
    while len(vectors) > 1:
        low = [n + i - span if i & span else i for i in range(n)]
        masks = [ir.VectorType(INT, n)(lanes) for lanes in (low, [i + span for i in low])]
        halves = [
            [Operand(builder, builder.shuffle_vector(one.ir, other.ir, mask)) for mask in masks]
            for one, other in zip(vectors[::2], vectors[1::2], strict=True)
        ]
        vectors = [first + second for first, second in halves]
        span *= 2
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
    raw = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 64, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % 64)


def compile_staged(body: Callable[..., None], name: str, lanes: int) -> Any:
    """The kernel that `body(*arguments)` emits, given an `Array` or an `Operand` for each argument.

    Arrays must be contiguous and must not overlap.
    """

    def emit(builder: ir.IRBuilder) -> None:
        body(*_arguments(builder, lanes))

    emit.__name__ = name
    return _StagedKernel(emit)


def over_rows(body: Callable[..., None]) -> Callable[..., None]:
    """A kernel for rows of `n` numbers, its first argument. Its arrays have lanes for `covering`
    a row: a power of two, since LLVM takes other vectors apart. A small `n` is a Python int."""

    @cache
    def compiled(known: int, lanes: int) -> Any:
        """For rows of the length `known`, or with 0, of any."""

        def for_length(n: Operand, *values: Any) -> None:
            body(known or n, *values)

        return compile_staged(for_length, f"{body.__name__}_{known}_{lanes}", lanes)

    @wraps(body)
    def run(n: int, *arguments: Any) -> None:
        if n <= _SHORT_ROW:
            kernel = compiled(n, _power_of_two_within(min(n, 4)))
        else:
            kernel = compiled(0, _power_of_two_within(min(n, 16)))
        kernel(n, *arguments)

    return run


def _power_of_two_within(n: int) -> int:
    return 2 ** int(math.log2(max(n, 1)))


class _StagedKernel(Kernel):
    def compile(self, kind: Kind, symbol: str) -> bytes:
        entry = Entry(symbol, type_of(kind))
        values = [part for value in entry.values for part in _flattened(entry.builder, value)]
        # A function of its own, because only arguments can be declared not to overlap. It
        # returns whether it was stopped by an index out of bounds.
        signature = ir.FunctionType(_FLAG, [value.type for value in values])
        function = ir.Function(entry.module, signature, "staged")
        function.attributes.add("noinline")
        locals_block, first = function.append_basic_block(), function.append_basic_block()
        ir.IRBuilder(locals_block).branch(first)
        builder = ir.IRBuilder(first)
        self.function(builder)
        builder.ret(_FLAG(False))
        with entry.without_gil(), _denormals_flushed(entry.builder):
            was_stopped = entry.builder.call(function, values)
        with entry.builder.if_then(was_stopped):
            _raise_index_error(entry, f"an index in {self.function.__name__} is out of bounds")
        entry.return_nothing()
        module = binding.parse_assembly(str(entry.module))
        return machine.object_code(module, symbol, optimise=not machine.checks_bounds())


def _flattened(builder: ir.IRBuilder, value: ArrayValue | ir.Value) -> list[ir.Value]:
    """An array is passed as its data and its size."""
    if not isinstance(value, ArrayValue):
        return [value]
    if not value.type.is_contiguous:
        raise TypeError("staged kernels take contiguous arrays")
    return [value.data, value.size(builder)]


def _arguments(builder: ir.IRBuilder, lanes: int) -> Iterator[Array | Operand]:
    """What `_flattened` took apart."""
    arguments = iter(builder.function.args)
    for argument in arguments:
        if isinstance(argument.type, ir.PointerType):
            argument.add_attribute("noalias")
            yield _array(builder, argument, next(arguments), lanes)
        else:
            yield Operand(builder, argument)


def _array(builder: ir.IRBuilder, data: ir.Value, size: ir.Value, lanes: int) -> Array:
    bounds = _Bounds(data, builder.gep(data, [size])) if machine.checks_bounds() else None
    return Array(builder, data, data.type.pointee, lanes, bounds)


def _raise_index_error(entry: Entry, message: str) -> None:
    pickled = pickle.dumps((IndexError, (message,), None))
    text = ir.GlobalVariable(entry.module, ir.ArrayType(BYTE, len(pickled)), "error")
    text.initializer = text.value_type(bytearray(pickled))
    entry.return_bytes(entry.builder.bitcast(text, POINTER), INDEX(len(pickled)))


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

"""A vector type for Numba: one cache line of floats, held in registers.

Kernels use it to keep running sums in registers, which Numba's own vectoriser does not do.
It is plain LLVM vector code, so it compiles for any CPU: to one AVX-512 register, two of AVX2 or
four of NEON. Arrays are C-contiguous and addressed by flat index, with no bounds checks.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model
from numpy.typing import DTypeLike

# What an intrinsic returns for the types of its arguments: a signature, and what emits its code.
Definition: TypeAlias = tuple[object, Callable[..., ir.Value]]
intrinsic: Callable[..., Any] = extending.intrinsic  # callers leave out the first parameter

LINE_BYTES = 64
_INT = ir.IntType(32)

# `exp2` is exactly zero below these, where a term no longer changes a sum that holds a 1.
_CUT_OFF = {32: -25.0, 64: -54.0}
# Polynomials for 2**f on [-1/2, 1/2], lowest power first, interpolated at Chebyshev points.
_EXP2: dict[int, list[Any]] = {
    bits: np.polynomial.Chebyshev.interpolate(np.exp2, degree, [-0.5, 0.5])
    .convert(kind=np.polynomial.Polynomial)
    .coef.tolist()
    for bits, degree in ((32, 5), (64, 9))
}
# The same for log2 on [1, 2].
_LOG2: list[Any] = (
    np.polynomial.Chebyshev.interpolate(np.log2, 4, [1, 2])
    .convert(kind=np.polynomial.Polynomial)
    .coef.tolist()
)


def lane_count(dtype: DTypeLike) -> int:
    return LINE_BYTES // np.dtype(dtype).itemsize


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return an unfilled array that starts on a cache line."""
    size = math.prod(shape)
    memory = np.empty(size + lane_count(dtype), dtype)
    skip = -memory.ctypes.data % LINE_BYTES // memory.itemsize
    return memory[skip : skip + size].reshape(shape)


class Lanes(types.Type):
    """Numba's type for a vector of `dtype`. Arithmetic is for floats unless it says otherwise."""

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.bits = dtype, dtype.bitwidth
        self.count = 8 * LINE_BYTES // self.bits
        super().__init__(f"Lanes({dtype})")

    @property
    def llvm(self) -> ir.VectorType:
        if isinstance(self.dtype, types.Integer):
            return ir.VectorType(ir.IntType(self.bits), self.count)
        return ir.VectorType(ir.FloatType() if self.bits == 32 else ir.DoubleType(), self.count)

    def constant(self, value: float) -> ir.Value:
        return ir.Constant(self.llvm, [value] * self.count)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: object, lanes: Lanes) -> None:
        super().__init__(manager, lanes, lanes.llvm)


def _define(signature: Any, emit: Callable[..., ir.Value]) -> Definition:
    """Pair a signature with code from `emit(builder, *arguments)`; arrays arrive as pointers."""

    def generate(
        context: Any, builder: ir.IRBuilder, _: object, values: Sequence[ir.Value]
    ) -> ir.Value:
        arguments = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, values, strict=True)
        ]
        result = emit(builder, *arguments)
        return context.get_dummy_value() if signature.return_type == types.void else result

    return signature, generate


def _address(builder: ir.IRBuilder, data: ir.Value, index: ir.Value, vector: ir.Type) -> ir.Value:
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _shuffle(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, order: list[int]) -> ir.Value:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INT, len(order)), order))


def _broadcast(builder: ir.IRBuilder, lanes: Lanes, scalar: ir.Value) -> ir.Value:
    vector = builder.insert_element(ir.Constant(lanes.llvm, None), scalar, _INT(0))
    return _shuffle(builder, vector, vector, [0] * lanes.count)


def _call(builder: ir.IRBuilder, lanes: Lanes, function: str, *operands: ir.Value) -> ir.Value:
    kind = ir.FunctionType(lanes.llvm, [lanes.llvm] * len(operands))
    name = f"llvm.{function}.v{lanes.count}f{lanes.bits}"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _fma(builder: ir.IRBuilder, lanes: Lanes, *operands: ir.Value) -> ir.Value:
    return _call(builder, lanes, "fmuladd", *operands)


def _greater(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _counts(builder: ir.IRBuilder, lanes: Lanes, x: ir.Value) -> ir.Value:
    return builder.fcmp_ordered(">=", x, lanes.constant(_CUT_OFF[lanes.bits]))


@intrinsic
def width(_: object, array: types.Array) -> Definition:
    """The number of lanes for an array's type, as a compile-time constant."""
    return _define(types.intp(array), lambda *_: cgutils.intp_t(Lanes(array.dtype).count))


@intrinsic
def roomy(_: object) -> Definition:
    """Whether the CPU's registers hold 32 vectors, and not 8 or fewer: a compile-time constant."""

    def generate(context: Any, *_: object) -> ir.Value:
        wide = "+avx512f" in context.codegen().magic_tuple()[2]
        return cgutils.true_bit if wide else cgutils.false_bit

    return types.boolean(), generate


@intrinsic
def full(_: object, array: types.Array, value: types.Number) -> Definition:
    """`value` in every lane, in the array's type."""
    lanes = Lanes(array.dtype)
    return _define(lanes(array, array.dtype), lambda b, _, x: _broadcast(b, lanes, x))


@intrinsic
def item(_: object, array: types.Array, index: types.Number) -> Definition:
    """One value of an array, with none of the cost of allowing for negative indices."""
    return _define(array.dtype(array, types.intp), lambda b, data, i: b.load(b.gep(data, [i])))


@intrinsic
def splat(_: object, array: types.Array, index: types.Number) -> Definition:
    """One value of an array in every lane."""
    lanes = Lanes(array.dtype)
    return _define(
        lanes(array, types.intp), lambda b, data, i: _broadcast(b, lanes, b.load(b.gep(data, [i])))
    )


@intrinsic
def load(_: object, array: types.Array, index: types.Number) -> Definition:
    lanes = Lanes(array.dtype)
    return _define(
        lanes(array, types.intp),
        lambda b, data, i: b.load(_address(b, data, i, lanes.llvm), align=4),
    )


@intrinsic
def store(_: object, array: types.Array, index: types.Number, value: Lanes) -> Definition:
    return _define(
        types.void(array, types.intp, Lanes(array.dtype)),
        lambda b, data, i, x: b.store(x, _address(b, data, i, value.llvm), align=4),
    )


@intrinsic
def fma(_: object, a: Lanes, b: Lanes, c: Lanes) -> Definition:
    """a * b + c."""
    return _define(a(a, a, a), lambda builder, *operands: _fma(builder, a, *operands))


@intrinsic
def maximum(_: object, a: Lanes, b: Lanes) -> Definition:
    return _define(a(a, a), _greater)


@intrinsic
def minimum(_: object, a: Lanes, b: Lanes) -> Definition:
    return _define(a(a, a), lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))


@intrinsic
def sqrt(_: object, x: Lanes) -> Definition:
    return _define(x(x), lambda builder, value: _call(builder, x, "sqrt", value))


@intrinsic
def absolute(_: object, x: Lanes) -> Definition:
    return _define(x(x), lambda builder, value: _call(builder, x, "fabs", value))


def _in_halves(join: Callable[..., ir.Value], builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    while (half := value.type.count // 2) > 0:
        low, high = (_shuffle(builder, value, value, [*range(n, n + half)]) for n in (0, half))
        value = join(builder, low, high)
    return builder.extract_element(value, _INT(0))


@intrinsic
def total(_: object, x: Lanes) -> Definition:
    """The sum of the lanes, added in halves."""
    return _define(x.dtype(x), partial(_in_halves, ir.IRBuilder.fadd))


@intrinsic
def largest(_: object, x: Lanes) -> Definition:
    """The greatest lane."""
    return _define(x.dtype(x), partial(_in_halves, _greater))


@intrinsic
def load_float64(_: object, array: types.Array, index: types.Number) -> Definition:
    """Values of a float32 or float64 array as a vector of float64."""
    lanes = Lanes(types.float64)
    stored = ir.VectorType(Lanes(array.dtype).llvm.element, lanes.count)

    def emit(builder: ir.IRBuilder, data: ir.Value, i: ir.Value) -> ir.Value:
        values = builder.load(_address(builder, data, i, stored), align=4)
        return builder.fpext(values, lanes.llvm)

    return _define(lanes(array, types.intp), emit)


@intrinsic
def add_bytes(_: object, a: Lanes, b: Lanes) -> Definition:
    """a + b for vectors of bytes, which wrap above 255."""
    return _define(a(a, a), lambda builder, x, y: builder.add(x, y))


@intrinsic
def widen(_: object, array: types.Array, index: types.Number) -> Definition:
    """Bytes of an array as a vector of float32."""
    lanes = Lanes(types.float32)

    def emit(builder: ir.IRBuilder, data: ir.Value, i: ir.Value) -> ir.Value:
        narrow = _address(builder, data, i, ir.VectorType(ir.IntType(8), lanes.count))
        return builder.uitofp(builder.load(narrow, align=1), lanes.llvm)

    return _define(lanes(array, types.intp), emit)


@intrinsic
def where_zero(_: object, test: Lanes, then: Lanes, otherwise: Lanes) -> Definition:
    return _define(
        test(test, test, test),
        lambda b, t, x, y: b.select(b.fcmp_ordered("==", t, test.constant(0)), x, y),
    )


@intrinsic
def matters(_: object, x: Lanes) -> Definition:
    """Whether `exp2(x)` is above zero in any lane."""

    def emit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        mask = builder.bitcast(_counts(builder, x, value), ir.IntType(x.count))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return _define(types.boolean(x), emit)


@intrinsic
def exp2(_: object, x: Lanes) -> Definition:
    """2**x for x <= 0, without branches."""
    mantissa = {32: 23, 64: 52}[x.bits]
    integers = ir.VectorType(ir.IntType(x.bits), x.count)

    def emit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        # Adding this rounds to a whole number, and leaves that number in the low bits.
        magic = x.constant(1.5 * 2**mantissa)
        rounded = builder.fadd(value, magic)
        fraction = builder.fsub(value, builder.fsub(rounded, magic))
        terms, square = list(map(x.constant, _EXP2[x.bits])), fraction
        while len(terms) > 1:  # Estrin's scheme: a shorter chain than Horner's
            pairs = zip(terms[::2], terms[1::2], strict=False)
            odd_one = terms[len(terms) // 2 * 2 :]
            terms = [_fma(builder, x, high, square, low) for low, high in pairs] + odd_one
            square = builder.fmul(square, square)
        (power,) = terms
        shift = ir.Constant(integers, [mantissa] * x.count)
        exponent = builder.shl(builder.bitcast(rounded, integers), shift)
        scaled = builder.bitcast(builder.add(builder.bitcast(power, integers), exponent), x.llvm)
        return builder.select(_counts(builder, x, value), scaled, x.constant(0))

    return _define(x(x), emit)


@intrinsic
def transpose4(
    _: object,
    source: types.Array,
    start: types.Number,
    stride: types.Number,
    target: types.Array,
    to: types.Number,
    to_stride: types.Number,
) -> Definition:
    """Copy a 4 x 4 square of `source` into `target`, transposed."""
    four = ir.VectorType(Lanes(source.dtype).llvm.element, 4)

    def emit(b: ir.IRBuilder, *arguments: ir.Value) -> None:
        def row(data: ir.Value, first: ir.Value, step: ir.Value, n: int) -> ir.Value:
            return _address(b, data, b.add(first, b.mul(step, step.type(n))), four)

        rows = [b.load(row(*arguments[:3], n), align=4) for n in range(4)]  # type: ignore[call-arg]
        for _ in range(2):
            orders = ([0, 4, 1, 5], [2, 6, 3, 7])
            rows = [_shuffle(b, rows[n], rows[n + 2], order) for n in (0, 1) for order in orders]
        for n, value in enumerate(rows):
            b.store(value, row(*arguments[3:], n), align=4)  # type: ignore[call-arg]

    index = types.intp
    return _define(types.void(source, index, index, target, index, index), emit)


@intrinsic
def load_word(_: object, array: types.Array, index: types.Number) -> Definition:
    """Eight bytes as one little-endian number."""
    word = ir.IntType(64)
    return _define(
        types.uint64(array, types.intp),
        lambda b, data, i: b.load(_address(b, data, i, word), align=1),
    )


@intrinsic
def lowest_bit(_: object, word: types.Number) -> Definition:
    """The position of the lowest set bit of a word that is not zero."""
    return _define(types.intp(types.uint64), lambda b, x: b.cttz(x, cgutils.true_bit))


@intrinsic
def at_most(_: object, a: Lanes, b: Lanes) -> Definition:
    """A word with a bit set for each lane in which a <= b, for floats or signed integers."""

    def emit(builder: ir.IRBuilder, x: ir.Value, y: ir.Value) -> ir.Value:
        whole = isinstance(a.dtype, types.Integer)
        mask = (builder.icmp_signed if whole else builder.fcmp_ordered)("<=", x, y)
        return builder.zext(builder.bitcast(mask, ir.IntType(a.count)), ir.IntType(64))

    return _define(types.uint64(a, a), emit)


@intrinsic
def all_set(_: object, x: Lanes) -> Definition:
    """Whether every bit of a vector of integers is set."""

    def emit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        mask = builder.bitcast(
            builder.icmp_signed("==", value, x.constant(-1)), ir.IntType(x.count)
        )
        return builder.icmp_unsigned("==", mask, mask.type(-1))

    return _define(types.boolean(x), emit)


@intrinsic
def add_pair_products(_: object, a: Lanes, b: Lanes, c: Lanes) -> Definition:
    """c + a . b in each 32-bit lane, where a lane of `a` and of `b` holds two 16-bit integers."""
    halves, wide = (ir.VectorType(ir.IntType(bits), 2 * a.count) for bits in (16, 32))

    def emit(builder: ir.IRBuilder, x: ir.Value, y: ir.Value, sums: ir.Value) -> ir.Value:
        both = builder.mul(*(builder.sext(builder.bitcast(v, halves), wide) for v in (x, y)))
        even, odd = (_shuffle(builder, both, both, [*range(n, 2 * a.count, 2)]) for n in (0, 1))
        return builder.add(sums, builder.add(even, odd))

    return _define(a(a, a, a), emit)


@intrinsic
def prefetch(_: object, array: types.Array, index: types.Number) -> Definition:
    """Ask for the cache line of one value, which need not exist."""
    pointer = ir.IntType(8).as_pointer()
    kind = ir.FunctionType(ir.VoidType(), [pointer, _INT, _INT, _INT])

    def emit(builder: ir.IRBuilder, data: ir.Value, i: ir.Value) -> None:
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(builder.gep(data, [i]), pointer)
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])

    return _define(types.void(array, types.intp), emit)


@intrinsic
def gather_pairs(
    _: object, array: types.Array, offset: types.Number, indices: types.Array, at: types.Number
) -> Definition:
    """Two vectors of float32: the values at `offset` plus some `indices`, and those after them."""
    lanes, pair = Lanes(types.float32), ir.DoubleType()
    half = lanes.count // 2

    def emit(
        builder: ir.IRBuilder, data: ir.Value, shift: ir.Value, places: ir.Value, first: ir.Value
    ) -> ir.Value:
        data, places = builder.gep(data, [shift]), builder.gep(places, [first])
        halves = [ir.Constant(ir.VectorType(pair, half), None)] * 2
        for lane in range(lanes.count):
            place = builder.zext(builder.load(builder.gep(places, [_INT(lane)])), shift.type)
            both = builder.load(_address(builder, data, place, pair), align=4)
            part = lane // half
            halves[part] = builder.insert_element(halves[part], both, _INT(lane % half))
        low, high = (builder.bitcast(one, lanes.llvm) for one in halves)
        result = ir.Constant(ir.ArrayType(lanes.llvm, 2), None)
        for n in (0, 1):
            every_other = _shuffle(builder, low, high, [*range(n, 2 * lanes.count, 2)])
            result = builder.insert_value(result, every_other, n)
        return result

    return _define(types.UniTuple(lanes, 2)(array, types.intp, indices, types.intp), emit)


@intrinsic
def log2(_: object, x: Lanes) -> Definition:
    """The logarithm of positive float32, to about four decimals."""
    integers = ir.VectorType(_INT, x.count)

    def emit(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        bits = builder.bitcast(value, integers)
        exponent = builder.sub(builder.lshr(bits, integers(23)), integers(127))
        mantissa = builder.or_(builder.and_(bits, integers(0x7FFFFF)), integers(0x3F800000))
        result = x.constant(_LOG2[-1])
        for term in _LOG2[-2::-1]:
            result = _fma(builder, x, result, builder.bitcast(mantissa, x.llvm), x.constant(term))
        return builder.fadd(result, builder.sitofp(exponent, x.llvm))

    return _define(x(x), emit)


def _overload_operator(symbol: Callable[..., object], instruction: str) -> None:
    @intrinsic
    def apply(_: object, a: Lanes, b: Lanes) -> Definition:
        return _define(a(a, a), lambda builder, x, y: getattr(builder, instruction)(x, y))

    @overload(symbol)
    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba matches it to the lambda's
        return (lambda a, b: apply(a, b)) if isinstance(a, Lanes) and a == b else None


_overload_operator(operator.add, "fadd")
_overload_operator(operator.sub, "fsub")
_overload_operator(operator.mul, "fmul")
_overload_operator(operator.truediv, "fdiv")
_overload_operator(operator.and_, "and_")  # these three are for integers
_overload_operator(operator.or_, "or_")
_overload_operator(operator.xor, "xor")

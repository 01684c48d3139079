"""Operations on the vector type that the force layout needs."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from salsa_dr.numerics.lanes import Lanes, _address, _define, _fma, _shuffle, intrinsic

_INT = ir.IntType(32)
_LOG2 = (
    np.polynomial.Chebyshev.interpolate(np.log2, 4, [1, 2])
    .convert(kind=np.polynomial.Polynomial)
    .coef.tolist()
)


@intrinsic
def gather_pairs(_: Any, array: Any, offset: Any, indices: Any, at: Any) -> Any:
    """Two vectors of float32: the values at `offset` plus some `indices`, and those after them."""
    lanes, pair = Lanes(types.float32), ir.DoubleType()
    half = lanes.count // 2

    def emit(builder: Any, data: Any, shift: Any, places: Any, first: Any) -> Any:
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
def log2(_: Any, x: Any) -> Any:
    """The logarithm of positive float32, to about four decimals."""
    integers = ir.VectorType(_INT, x.count)

    def emit(builder: Any, value: Any) -> Any:
        bits = builder.bitcast(value, integers)
        exponent = builder.sub(builder.lshr(bits, integers(23)), integers(127))
        mantissa = builder.or_(builder.and_(bits, integers(0x7FFFFF)), integers(0x3F800000))
        result = x.constant(_LOG2[-1])
        for term in _LOG2[-2::-1]:
            result = _fma(builder, x, result, builder.bitcast(mantissa, x.llvm), x.constant(term))
        return builder.fadd(result, builder.sitofp(exponent, x.llvm))

    return _define(x(x), emit)

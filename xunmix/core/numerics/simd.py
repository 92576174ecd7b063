"""Sixteen floats side by side, for kernels that the compiler would not vectorise well by itself.

LLVM maps them to whatever SIMD the machine has. Offsets count elements from the start of a dense
array, and are not checked.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending
from numba.core import cgutils, types
from numba.extending import models, register_model

LANES = 16
SQUARE = 8  # the side of what is transposed at once, which has to fit the registers
_INDEX = ir.IntType(32)
intrinsic: Any = extending.intrinsic  # its annotations count the typing context as an argument


class _Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


def _element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address that the first two arguments, an array and an offset, stand for."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.gep(data, [args[1]])


def _vector(context: Any, builder: Any, signature: Any, args: Any, size: int = LANES) -> Any:
    vector = ir.VectorType(context.get_value_type(signature.args[0].dtype), size)
    return builder.bitcast(_element(context, builder, signature, args), vector.as_pointer())


def _shuffle(builder: Any, a: Any, b: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_INDEX, len(order)), order))


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_vector(context, builder, signature, args), align=1)

    return _Lanes(array.dtype)(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _vector(context, builder, signature, args), align=1)

    return types.void(array, types.intp, _Lanes(array.dtype)), emit


@intrinsic
def spread(_: Any, array: Any, offset: Any) -> Any:
    """One element in every lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        empty = context.get_value_type(signature.return_type)(None)
        value = builder.load(_element(context, builder, signature, args))
        return _shuffle(
            builder, builder.insert_element(empty, value, _INDEX(0)), empty, [0] * LANES
        )

    return _Lanes(array.dtype)(array, types.intp), emit


@intrinsic
def zeros(_: Any, like: Any) -> Any:
    return _Lanes(like.dtype)(
        like
    ), lambda context, builder, signature, args: context.get_constant_null(signature.return_type)


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for an element to be brought into the cache. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INDEX, _INDEX, _INDEX])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        address = builder.bitcast(_element(context, builder, signature, args), cgutils.voidptr_t)
        builder.call(function, [address, _INDEX(0), _INDEX(2), _INDEX(1)])

    return types.void(array, types.intp), emit


def _lane_by_lane(operation: Callable[[Any, Any, Any], Any]) -> Any:
    def typed(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda context, builder, signature, args: operation(builder, *args)

    return intrinsic(typed)


# Sums may fuse with products but keep their order, so a lane's result depends on its values alone.
plus = _lane_by_lane(lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
times = _lane_by_lane(lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
over = _lane_by_lane(lambda builder, a, b: builder.fdiv(a, b))
lower = _lane_by_lane(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
higher = _lane_by_lane(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@intrinsic
def transpose(_: Any, source: Any, at: Any, step: Any, target: Any, to: Any, pitch: Any) -> Any:
    """Copy a square of rows ``step`` apart, transposed, to rows ``pitch`` apart."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def rows(first: int) -> list:
            array, start, gap = args[first : first + 3]
            one = types.void(signature.args[first])
            starts = (builder.add(start, builder.mul(gap, gap.type(i))) for i in range(SQUARE))
            return [_vector(context, builder, one, (array, each), SQUARE) for each in starts]

        square = [builder.load(row, align=1) for row in rows(0)]
        for bit in (1, 2, 4):  # each round swaps one bit of the row with that of the column
            low = [j - bit + SQUARE if j & bit else j for j in range(SQUARE)]
            for i in (i for i in range(SQUARE) if not i & bit):
                pair = square[i], square[i + bit]
                square[i] = _shuffle(builder, *pair, low)
                square[i + bit] = _shuffle(builder, *pair, [j + bit for j in low])
        for values, row in zip(square, rows(3), strict=True):
            builder.store(values, row, align=1)

    index = types.intp
    return types.void(source, index, index, target, index, index), emit

"""Fixed-width vectors for Numba kernels.

These emit LLVM's portable vector operations, which become AVX-512, AVX2 or NEON as the machine allows.
Indices count elements from the start of a C-ordered array of any shape, and nothing checks bounds.
Each function is a Numba intrinsic: its body gives the types, and ``build`` gives the instructions.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils, config
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 64
"""The number of rows that a kernel processes at once."""
_CHOSEN_FEATURES = vars(config).get("CPU_FEATURES")
"""The CPU features that the user has set for Numba, if any. Cached kernels are then keyed by these, so
nothing in a kernel may depend on the host's own features."""
FLOAT_LANES = (
    32
    if "+avx512f"
    in (binding.get_host_cpu_features().flatten() if _CHOSEN_FEATURES is None else _CHOSEN_FEATURES)
    else 16
)
"""The number of floats that fit in two vector registers, or in four of NEON's. It changes no result."""

_INT32 = ir.IntType(32)
# Callers never pass the typing context, an intrinsic's first parameter, which type checkers can't know.
intrinsic: Callable[..., Callable[..., Any]] = extending.intrinsic
_literal_intrinsic = intrinsic(prefer_literal=True)


class Vector(types.Type):
    """The Numba type of ``lanes`` unsigned integers or floats held in registers."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(name=f"Vector({dtype} x {lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _address(context: Any, builder: Any, signature: Any, args: Any, at: int = 0) -> Any:
    """The address of an element, from the arguments ``at`` (an array) and ``at + 1`` (an index)."""
    if signature.args[at].layout != "C":
        raise TypeError(f"expected an array in C order, got {signature.args[at]}")
    data = context.make_array(signature.args[at])(context, builder, args[at]).data
    return builder.gep(data, [context.cast(builder, args[at + 1], signature.args[at + 1], types.intp)])


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT32, len(order)), order))


def _broadcast(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, given, vector.dtype), _INT32(0))
    return _shuffle(builder, first, empty, [0] * vector.lanes)


def _define(symbol: Callable[..., Any], instruction: str) -> None:
    """Make ``vector <symbol> other`` work on integer lanes, where ``other`` is a like vector or a number."""

    @type_callable(symbol)
    def result_type(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) else None

    @lower_builtin(symbol, Vector, Vector)
    @lower_builtin(symbol, Vector, types.Number)
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, other = signature.args
        return getattr(builder, instruction)(args[0], _broadcast(context, builder, args[1], other, vector))


_define(operator.add, "add")
_define(operator.mul, "mul")
_define(operator.xor, "xor")
_define(operator.and_, "and_")
_define(operator.rshift, "lshr")


@_literal_intrinsic
def zeros(_: Any, dtype: Any, lanes: Any) -> Any:
    """A vector of zeros."""
    vector = Vector(dtype.instance_type, lanes.literal_value)
    return vector(dtype, lanes), lambda context, *_: ir.Constant(context.get_value_type(vector), None)


@_literal_intrinsic
def load(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    """The ``lanes`` elements from ``index`` on."""
    vector = Vector(array.dtype, lanes.literal_value)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = context.get_value_type(vector).as_pointer()
        return builder.load(builder.bitcast(_address(context, builder, signature, args), pointer), align=1)

    return vector(array, types.intp, lanes), build


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector from ``index`` on."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args), args[2].type.as_pointer())
        builder.store(args[2], address, align=1)

    return (types.none(array, index, vector), build) if vector.dtype == array.dtype else None


@intrinsic
def multiply_add(_: Any, total: Any, vector: Any, factor: Any) -> Any:
    """``total + vector * factor`` in float32 with one rounding, which is the same on every machine."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[0].type, [args[0].type] * 3)
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fma.v{total.lanes}f32")
        return builder.call(
            function, [args[1], _broadcast(context, builder, args[2], factor, total), args[0]]
        )

    return total(total, vector, factor), build


@intrinsic
def lesser(_: Any, first: Any, second: Any) -> Any:
    """``min`` of two numbers, in the type of the first, or of two vectors lane by lane.

    Python's own ``min`` takes long to compile.
    """
    return _choose("<", first, second)


@intrinsic
def greater(_: Any, first: Any, second: Any) -> Any:
    """``max`` of two numbers or vectors, in the same way as :func:`lesser`."""
    return _choose(">", first, second)


def _choose(symbol: str, first: Any, second: Any) -> Any:
    kind = types.unliteral(first)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        other, number = context.cast(builder, args[1], second, kind), getattr(kind, "dtype", kind)
        if isinstance(number, types.Float):
            compare = builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if number.signed else builder.icmp_unsigned
        return builder.select(compare(symbol, other, args[0]), other, args[0])

    return kind(kind, second), build


@intrinsic
def least_lane(_: Any, vector: Any) -> Any:
    """The least of a vector of floats, none of which is NaN."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, size = args[0], vector.lanes
        while size := size // 2:
            low, high = (_shuffle(builder, lanes, lanes, [*range(at, at + size)]) for at in (0, size))
            lanes = builder.select(builder.fcmp_ordered("<", high, low), high, low)
        return builder.extract_element(lanes, _INT32(0))

    return vector.dtype(vector), build


@intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    """The sum of a vector of floats, in one fixed order: pairs, then pairs of those, then left to right."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, size = args[0], vector.lanes
        for _ in range(2):
            even, odd = (_shuffle(builder, lanes, lanes, [*range(at, size, 2)]) for at in (0, 1))
            lanes, size = builder.fadd(even, odd), size // 2
        parts = [builder.extract_element(lanes, _INT32(lane)) for lane in range(size)]
        return reduce(builder.fadd, parts, parts[0].type(0))

    return vector.dtype(vector), build


@intrinsic
def as_bits(_: Any, value: Any) -> Any:
    """The bits of a float64, as an int64."""
    return types.int64(types.float64), lambda _, builder, __, args: builder.bitcast(args[0], ir.IntType(64))


@intrinsic
def from_bits(_: Any, bits: Any) -> Any:
    """The inverse of :func:`as_bits`."""
    return types.float64(types.int64), lambda _, builder, __, args: builder.bitcast(args[0], ir.DoubleType())


@intrinsic
def shift_in(_: Any, packed: Any, levels: Any, cut: Any) -> Any:
    """``packed`` shifted up by one bit, with ``levels >= cut`` as each lane's lowest."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        reached = builder.icmp_unsigned(">=", args[1], _broadcast(context, builder, args[2], cut, levels))
        return builder.sub(builder.add(args[0], args[0]), builder.sext(reached, args[0].type))

    return packed(packed, levels, cut), build


@intrinsic
def join(_: Any, low: Any, high: Any) -> Any:
    """Lanes of twice the width, each made of a lane of ``low`` and a lane of ``high``."""
    wide = Vector(types.Integer.from_bitwidth(2 * low.dtype.bitwidth, signed=False), low.lanes)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        order = [lane + half for lane in range(low.lanes) for half in (0, low.lanes)]
        return builder.bitcast(_shuffle(builder, args[0], args[1], order), context.get_value_type(wide))

    return wide(low, high), build


@intrinsic
def equal_lanes(_: Any, vector: Any, value: Any) -> Any:
    """An integer whose bit ``i`` says whether lane ``i`` equals ``value``."""
    return _compare_lanes("==", vector, value)


@intrinsic
def lanes_over(_: Any, vector: Any, value: Any) -> Any:
    """An integer whose bit ``i`` says whether lane ``i`` is greater than ``value``."""
    return _compare_lanes(">", vector, value)


def _compare_lanes(symbol: str, vector: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        compare = builder.fcmp_ordered if isinstance(vector.dtype, types.Float) else builder.icmp_unsigned
        flags = compare(symbol, args[0], _broadcast(context, builder, args[1], value, vector))
        return builder.zext(builder.bitcast(flags, ir.IntType(vector.lanes)), ir.IntType(64))

    return types.int64(vector, value), build


def _flags(builder: Any, mask: Any, lanes: int) -> Any:
    """The lowest bits of an integer, one in each lane."""
    return builder.bitcast(builder.trunc(mask, ir.IntType(lanes)), ir.VectorType(ir.IntType(1), lanes))


@intrinsic
def add_bits(_: Any, vector: Any, mask: Any) -> Any:
    """``vector``, with bit ``i`` of the integer ``mask`` added to lane ``i``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.add(args[0], builder.zext(_flags(builder, args[1], vector.lanes), args[0].type))

    return vector(vector, mask), build


@intrinsic
def set_lanes(_: Any, vector: Any, mask: Any, value: Any) -> Any:
    """``vector``, with ``value`` in each lane ``i`` for which the integer ``mask`` has bit ``i``."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = _broadcast(context, builder, args[2], value, vector)
        return builder.select(_flags(builder, args[1], vector.lanes), values, args[0])

    return vector(vector, mask, value), build


@intrinsic
def transpose(_: Any, source: Any, start: Any, target: Any, to: Any, stride: Any) -> Any:
    """Copy 64 rows of 16 elements, ``stride`` apart in ``source``, to 16 adjacent rows of 64."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        origin, destination = (_address(context, builder, signature, args, at) for at in (0, 2))
        piece = ir.VectorType(context.get_value_type(source.dtype), 16).as_pointer()

        def row(number: int) -> Any:
            address = builder.gep(origin, [builder.mul(args[4], args[4].type(number))])
            return builder.load(builder.bitcast(address, piece), align=1)

        def glue(first: Any, second: Any) -> Any:
            return _shuffle(builder, first, second, list(range(2 * first.type.count)))

        # Four 16 x 16 squares lie side by side in each vector; four perfect shuffles transpose them all.
        vectors = [glue(glue(row(i), row(i + 16)), glue(row(i + 32), row(i + 48))) for i in range(16)]
        halves = [
            [square + half + i + side for square in (0, 16, 32, 48) for i in range(8) for side in (0, 64)]
            for half in (0, 8)
        ]
        for _ in range(4):
            vectors = [_shuffle(builder, vectors[i], vectors[i + 8], h) for i in range(8) for h in halves]
        for number, vector in enumerate(vectors):
            address = builder.gep(destination, [_INT32(number * LANES)])
            builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=1)

    return types.none(source, start, target, to, types.intp), build


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading an element's cache line. The index may be out of bounds."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])

    return types.none(array, index), build


@intrinsic
def lowest_bit(_: Any, value: Any) -> Any:
    """The position of the lowest set bit, or 64 if no bit is set."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(0))


@intrinsic
def count_bits(_: Any, value: Any) -> Any:
    """How many bits are set."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def fetch_and_add(_: Any, array: Any, index: Any, amount: Any) -> Any:
    """Add to an element atomically, and return what it held."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", _address(context, builder, signature, args), args[2], "monotonic")

    return array.dtype(array, index, array.dtype), build


@intrinsic
def peek(_: Any, array: Any, index: Any) -> Any:
    """``array.flat[index]``, without the test for a negative index that ordinary indexing pays."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args))

    return array.dtype(array, types.intp), build


@intrinsic
def poke(_: Any, array: Any, index: Any, value: Any) -> Any:
    """``array.flat[index] = value``, without the test for a negative index."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args))

    return types.none(array, types.intp, array.dtype), build

"""Vector loads, stores, shuffles and reductions, for use inside compiled loops.

Arrays are C-contiguous and addressed by flat offset, with no bounds checks. A lane count is a constant, or a tuple
whose length is the count: Numba compiles a function anew for each length, and can cache the result. Vectors are
padded to a power of two lanes, because LLVM takes any other length apart between basic blocks.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numba.extending
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features

from .vector_type import INDEX, VectorType, as_vector, broadcast, call_llvm, first_vector, shuffle

Vector = Any
Lanes = tuple[int, ...]

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
HAS_AVX512 = "+avx512dq" in _FEATURES
WIDTH = 8 if HAS_AVX512 else 4 if "+avx" in _FEATURES else 2  # float64 lanes in one register
PACKET = 2 * WIDTH  # queries that walk a tree together


def _intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    return cast(Callable[..., Any], numba.extending.intrinsic(prefer_literal=True)(typer))


def _count(lanes: Any) -> int:
    return int(lanes.literal_value if isinstance(lanes, types.IntegerLiteral) else lanes.count)


def _padded(lanes: Any) -> int:
    return 1 << (_count(lanes) - 1).bit_length()


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Where element `values[1]` of array `values[0]` lies."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(data, [context.cast(builder, values[1], signature.args[1], types.intp)])


def _bits(builder: Any, mask: Any) -> Any:
    return builder.zext(builder.bitcast(mask, ir.IntType(mask.type.count)), ir.IntType(64))


def _join(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        lanes = list(range(2 * parts[0].type.count))
        parts = [shuffle(builder, a, b, lanes) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return parts[0]


@_intrinsic
def local(_: Any, size: Any, like: Any) -> Any:
    """An uninitialised array on the stack, of the type of the number `like`. It must not be returned."""
    array = types.Array(types.unliteral(like), 1, "C")

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        with builder.goto_entry_block():
            data = builder.alloca(context.get_data_type(array.dtype), _count(size))
        data.align = 64
        item = context.get_constant(types.intp, array.dtype.bitwidth // 8)
        result = context.make_array(array)(context, builder)
        shape = [context.get_constant(types.intp, _count(size))]
        context.populate_array(result, data=data, shape=shape, strides=[item], itemsize=item, meminfo=None)
        return result._getvalue()

    return array(size, like), emit


@_intrinsic
def splat(_: Any, number: Any, lanes: Any) -> Any:
    """`number` in every lane."""
    vector = VectorType(types.float64, _padded(lanes))
    return vector(number, lanes), lambda context, builder, _, values: as_vector(
        context, builder, values[0], number, vector
    )


@_intrinsic
def lane_numbers(_: Any, lanes: Any) -> Any:
    """0, 1, 2, and so on."""
    vector = VectorType(types.float64, _padded(lanes))
    numbers = [float(lane) for lane in range(vector.lanes)]
    return vector(lanes), lambda context, *_: ir.Constant(context.get_value_type(vector), numbers)


@_intrinsic
def first_lanes(_: Any, count: Any, lanes: Any) -> Any:
    """A mask of the lanes below `count`, which may be negative or exceed `lanes`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        numbers = ir.Constant(ir.VectorType(ir.IntType(64), _count(lanes)), list(range(_count(lanes))))
        return builder.icmp_signed("<", numbers, broadcast(builder, values[0], _count(lanes)))

    return VectorType(types.boolean, _count(lanes))(types.int64, lanes), emit


@_intrinsic
def item(_: Any, array: Any, offset: Any) -> Any:
    """One element, without the test for a negative index that `array[offset]` makes."""
    return array.dtype(array, offset), lambda *call: call[1].load(_address(*call))


@_intrinsic
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """The padding is zero."""
    vector = VectorType(array.dtype, _padded(lanes))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(array.dtype), _count(lanes))
        run = builder.load(builder.bitcast(_address(context, builder, signature, values), stored.as_pointer()), align=4)
        return shuffle(builder, run, ir.Constant(stored, None), list(range(vector.lanes)))

    return vector(array, offset, lanes), emit


@_intrinsic
def load_strided(_: Any, array: Any, offset: Any, stride: Any, lanes: Any) -> Any:
    """Every `stride`-th element, where `stride` is fixed as a lane count is."""
    step, span = _count(stride), (_count(lanes) - 1) * _count(stride) + 1

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = ir.VectorType(ir.DoubleType(), span).as_pointer()
        run = builder.load(builder.bitcast(_address(context, builder, signature, values), pointer), align=4)
        return shuffle(builder, run, run, list(range(0, span, step)))

    return VectorType(types.float64, _count(lanes))(array, offset, stride, lanes), emit


@_intrinsic
def load_repeated(_: Any, array: Any, offset: Any, count: Any, times: Any) -> Any:
    """`count` consecutive elements, each filling `times` lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = _address(context, builder, signature, values)
        numbers = [builder.load(builder.gep(first, [INDEX(i)])) for i in range(_count(count))]
        return _join(builder, [broadcast(builder, number, _count(times)) for number in numbers])

    return VectorType(array.dtype, _count(count) * _count(times))(array, offset, count, times), emit


@_intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, values), cgutils.voidptr_t)
        call_llvm(builder, "prefetch.p0", ir.VoidType(), [address, INDEX(0), INDEX(3), INDEX(1)])

    return types.none(array, offset), emit


@_intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any, lanes: Any = None) -> Any:
    """With `lanes`, the padding is not stored."""
    count = vector.lanes if lanes is None else _count(lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        run = shuffle(builder, values[2], values[2], list(range(count)))
        builder.store(
            run, builder.bitcast(_address(context, builder, signature, values), run.type.as_pointer()), align=4
        )

    return types.none(array, offset, vector, types.Omitted(None) if lanes is None else lanes), emit


@_intrinsic
def store_where(_: Any, array: Any, offset: Any, vector: Any, mask: Any) -> Any:
    """Store the lanes of `mask`, and touch no other memory."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = builder.bitcast(_address(context, builder, signature, values), values[2].type.as_pointer())
        # Without AVX-512 a masked store is slow on AMD's cores, and most masks are full.
        full = builder.icmp_unsigned("==", _bits(builder, values[3]), ir.IntType(64)(2**mask.lanes - 1))
        with builder.if_else(cgutils.false_bit if HAS_AVX512 else full) as (whole, part):
            with whole:
                builder.store(values[2], pointer, align=4)
            with part:
                call_llvm(builder, "masked.store.{}.p0", ir.VoidType(), [values[2], pointer, values[3]])

    return types.none(array, offset, vector, mask), emit


def _compress_by_table(context: Any, builder: Any, vector: Any, mask: Any) -> Any:
    """AVX2 has no such instruction, and LLVM would go through memory a lane at a time."""
    halves, floats = ir.VectorType(INDEX, 8), ir.VectorType(ir.FloatType(), 8)
    orders = [sorted(range(8), key=lambda half: -(bits >> half // 2 & 1)) for bits in range(16)]
    table = context.insert_unique_const(builder.module, "compressions", ir.ArrayType(halves, 16)(orders))
    order = builder.load(builder.gep(table, [INDEX(0), _bits(builder, mask)]))
    moved = call_llvm(builder, "x86.avx2.permps", floats, [builder.bitcast(vector, floats), order])
    return builder.bitcast(moved, vector.type)


@_intrinsic
def compress(_: Any, vector: Any, mask: Any) -> Any:
    """The lanes of `mask`, moved to the front. The rest are unspecified."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if WIDTH == 4 and "+avx2" in _FEATURES and (vector.element, vector.lanes) == (types.float64, 4):
            return _compress_by_table(context, builder, *values)
        rest = ir.Constant(values[0].type, ir.Undefined)
        return call_llvm(builder, "experimental.vector.compress.{}", rest.type, [*values, rest])

    return vector(vector, mask), emit


@_intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    vector = first_vector([chosen, other]) or VectorType(types.float64, mask.lanes)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(
            values[0], *(as_vector(context, builder, values[i], signature.args[i], vector) for i in (1, 2))
        )

    return vector(mask, chosen, other), emit


@_intrinsic
def tile(_: Any, vector: Any, times: Any) -> Any:
    """`times` copies of `vector`, end to end."""
    result = VectorType(vector.element, vector.lanes * _count(times))
    return result(vector, times), lambda _, builder, __, values: _join(builder, [values[0]] * _count(times))


@_intrinsic
def split(_: Any, vector: Any, parts: Any) -> Any:
    """A tuple of `parts` equal pieces."""
    size = vector.lanes // _count(parts)
    result = types.UniTuple(VectorType(vector.element, size), _count(parts))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        starts = range(0, vector.lanes, size)
        pieces = [shuffle(builder, values[0], values[0], list(range(start, start + size))) for start in starts]
        return cgutils.pack_array(builder, pieces)

    return result(vector, parts), emit


@_intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a·b + c with one rounding on every machine, for vectors or numbers."""
    vector = first_vector([a, b, c])

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if vector is not None:
            values = [as_vector(context, builder, *pair, vector) for pair in zip(values, signature.args, strict=True)]
        return call_llvm(builder, "fma.{}", values[0].type, list(values))

    return (vector or types.float64)(a, b, c), emit


@_intrinsic
def to_exponent(_: Any, vector: Any) -> Any:
    """Shift each lane's lowest bits into its exponent field."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        integers = ir.VectorType(ir.IntType(vector.element.bitwidth), vector.lanes)
        fraction_bits = ir.Constant(integers, [52 if vector.element == types.float64 else 23] * vector.lanes)
        return builder.bitcast(builder.shl(builder.bitcast(values[0], integers), fraction_bits), values[0].type)

    return vector(vector), emit


def _by_register(builder: Any, vectors: Any, emit: Callable[..., Any]) -> Any:
    size, lanes = 8 if isinstance(vectors[0].type.element, ir.DoubleType) else 16, vectors[0].type.count
    runs = [[lane % lanes for lane in range(start, start + size)] for start in range(0, lanes, size)]
    whole = _join(builder, [emit(*(shuffle(builder, vector, vector, run) for vector in vectors)) for run in runs])
    return shuffle(builder, whole, whole, list(range(lanes)))


@_intrinsic
def avx512_fraction(_: Any, vector: Any) -> Any:
    """x − ⌊x⌋, and 0 for an infinity."""

    def one(builder: Any, x: Any) -> Any:
        name = f"x86.avx512.mask.reduce.{'pd' if x.type.count == 8 else 'ps'}.512"
        return call_llvm(builder, name, x.type, [x, INDEX(9), x, ir.IntType(x.type.count)(-1), INDEX(4)])

    return vector(vector), lambda _, builder, __, values: _by_register(builder, values, partial(one, builder))


@_intrinsic
def avx512_scale(_: Any, vector: Any, power: Any) -> Any:
    """vector · 2^⌊power⌋, and 0 where that power is not a normal number, which would be slow on some chips."""

    def one(builder: Any, x: Any, power: Any) -> Any:
        name, lowest = ("pd", -1022.0) if x.type.count == 8 else ("ps", -126.0)
        normal = builder.fcmp_ordered(">=", power, ir.Constant(x.type, [lowest] * x.type.count))
        arguments = [x, power, ir.Constant(x.type, None), builder.bitcast(normal, ir.IntType(x.type.count)), INDEX(4)]
        return call_llvm(builder, f"x86.avx512.mask.scalef.{name}.512", x.type, arguments)

    return vector(vector, power), lambda _, builder, __, values: _by_register(builder, values, partial(one, builder))


def _converter(element: Any, convert: Any) -> Callable[..., Any]:
    def converted(_: Any, vector: Any) -> Any:
        result = VectorType(element, vector.lanes)
        return result(vector), lambda context, builder, _, values: convert(
            builder, values[0], context.get_value_type(result)
        )

    return _intrinsic(converted)


def _reducer(name: str, *flags: str) -> Callable[..., Any]:
    def reduced(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            element = values[0].type.element
            start = [element(-0.0)] if name == "fadd" else []
            return call_llvm(builder, f"vector.reduce.{name}.{{}}", element, [*start, values[0]], flags)

        return vector.element(vector), emit

    return _intrinsic(reduced)


to_float32 = _converter(types.float32, ir.IRBuilder.fptrunc)
to_float64 = _converter(types.float64, ir.IRBuilder.fpext)
sum_of = _reducer("fadd", "reassoc")
min_of = _reducer("fmin", "nnan")
max_of = _reducer("fmax", "nnan")


@_intrinsic
def bits_of(_: Any, mask: Any) -> Any:
    """A mask as an integer, with lane 0 in the lowest bit."""
    return types.int64(mask), lambda _, builder, __, values: _bits(builder, values[0])


@_intrinsic
def count_of(_: Any, mask: Any) -> Any:
    return types.int64(mask), lambda _, builder, __, values: builder.ctpop(_bits(builder, values[0]))


@_intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], cgutils.true_bit)

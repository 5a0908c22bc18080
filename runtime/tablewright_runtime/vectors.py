"""Operations on whole planes and on addresses, as LLVM code. numba does not vectorise loops this short by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tablewright_runtime.layout.block_plan import BLOCK_ROWS

PLANE_BYTES = BLOCK_ROWS // 8
_PLANE = ir.VectorType(ir.IntType(64), PLANE_BYTES // 8)


def data_of(context: Any, builder: Any, array_type: Any, array: Any, offset: Any = None) -> Any:
    """The address of an array's first entry, or of the one at this offset."""
    data = context.make_array(array_type)(context, builder, array).data
    return data if offset is None else builder.gep(data, [offset])


def load(builder: Any, address: Any, kind: Any, index: Any = 0) -> Any:
    return builder.load(_element(builder, address, kind, index), align=1)


def store(builder: Any, value: Any, address: Any, index: Any = 0) -> None:
    builder.store(value, _element(builder, address, value.type, index), align=1)


def _element(builder: Any, address: Any, kind: Any, index: Any) -> Any:
    index = ir.IntType(64)(index) if isinstance(index, int) else builder.zext(index, ir.IntType(64))
    return builder.gep(builder.bitcast(address, kind.as_pointer()), [index])


@intrinsic  # type: ignore[untyped-decorator]
def run_gate(typing: Any, planes: Any, gate: Any) -> Any:
    """`planes[target] = planes[on] where planes[test] else planes[off]`, bit by bit."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data, word = data_of(context, builder, planes, arguments[0]), arguments[1]
        target, *sources = (builder.and_(builder.lshr(word, word.type(16 * n)), word.type(0xFFFF)) for n in range(4))
        test, off, on = (load(builder, data, _PLANE, source) for source in sources)
        store(builder, builder.xor(off, builder.and_(test, builder.xor(off, on))), data, target)

    return types.void(planes, types.uint64), emit


@intrinsic  # type: ignore[untyped-decorator]
def transpose(typing: Any, planes: Any, digits: Any, digit: Any, to: Any, offset: Any) -> Any:
    """Turns the 8 planes in `digits[digit]` into a byte for each row, from `to[offset]` on, or such bytes into planes.

    Row r is bit r // PLANE_BYTES of a plane's byte r % PLANE_BYTES, so this is an 8 x 8 transpose within each byte.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = data_of(context, builder, planes, arguments[0])
        numbers = data_of(context, builder, digits, arguments[1], builder.mul(arguments[2], ir.IntType(64)(8)))
        bits = [load(builder, data, _PLANE, load(builder, numbers, ir.IntType(32), bit)) for bit in range(8)]
        for distance, mask in ((4, 0x0F0F0F0F0F0F0F0F), (2, 0x3333333333333333), (1, 0x5555555555555555)):
            for low in (bit for bit in range(8) if not bit & distance):
                lowered = builder.lshr(bits[low], _PLANE(distance))
                swap = builder.and_(builder.xor(lowered, bits[low + distance]), _PLANE(mask))
                bits[low + distance] = builder.xor(bits[low + distance], swap)
                bits[low] = builder.xor(bits[low], builder.shl(swap, _PLANE(distance)))
        for number, part in enumerate(bits):
            store(builder, part, data_of(context, builder, to, arguments[3], arguments[4]), number)

    return types.void(planes, digits, types.int64, to, types.int64), emit


def _reader(number: Any) -> Any:
    """Reads one of the numbers of this type that begin at an address, aligned or not."""

    @intrinsic  # type: ignore[untyped-decorator]
    def read(typing: Any, address: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            kind = context.get_value_type(number)
            return load(builder, builder.inttoptr(arguments[0], kind.as_pointer()), kind, arguments[1])

        return number(types.int64, types.int64), emit

    return read


double_at, float_at = _reader(types.float64), _reader(types.float32)
byte_at, int32_at, int64_at, word_at = map(_reader, (types.uint8, types.int32, types.int64, types.uint64))


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing: Any, address: Any) -> Any:
    """Starts loading this address into the cache. One that holds nothing is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        byte_pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        hint = builder.module.declare_intrinsic(
            "llvm.prefetch", [byte_pointer], ir.FunctionType(ir.VoidType(), [byte_pointer, flag, flag, flag])
        )
        builder.call(hint, [builder.inttoptr(arguments[0], byte_pointer), flag(0), flag(2), flag(1)])

    return types.void(types.int64), emit

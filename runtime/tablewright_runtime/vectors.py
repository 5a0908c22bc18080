"""Operations on whole planes, as LLVM vector code. numba does not vectorise loops this short by itself."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tablewright_runtime.layout.block_plan import BLOCK_ROWS

PLANE_BYTES = BLOCK_ROWS // 8
_PLANE = ir.VectorType(ir.IntType(64), PLANE_BYTES // 8)


def _slots(context: Any, builder: Any, array_type: Any, array: Any, element: Any) -> Any:
    """The array's memory as a run of `element`."""
    return builder.bitcast(context.make_array(array_type)(context, builder, array).data, element.as_pointer())


def _load(builder: Any, slots: Any, index: Any) -> Any:
    return builder.load(builder.gep(slots, [builder.zext(index, ir.IntType(64))]), align=1)


@intrinsic  # type: ignore[untyped-decorator]
def select(typing: Any, planes: Any, target: Any, test: Any, off: Any, on: Any) -> Any:
    """`planes[target] = planes[on] where planes[test] else planes[off]`, bit by bit."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        slots = _slots(context, builder, planes, arguments[0], _PLANE)
        test, off, on = (_load(builder, slots, index) for index in arguments[2:])
        chosen = builder.xor(off, builder.and_(test, builder.xor(off, on)))
        builder.store(chosen, builder.gep(slots, [arguments[1]]), align=1)

    return types.void(planes, types.int64, types.int64, types.int64, types.int64), emit


@intrinsic  # type: ignore[untyped-decorator]
def spread_digit(typing: Any, planes: Any, digits: Any, digit: Any, cells: Any, slot: Any, shift: Any) -> Any:
    """Turns the 8 planes in `digits[digit]` into a byte for each row, at bit `shift` of `cells[slot]`.

    Row r is bit r // PLANE_BYTES of a plane's byte r % PLANE_BYTES, so this is an 8 x 8 transpose within each byte.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        slots = _slots(context, builder, planes, arguments[0], _PLANE)
        numbers = _slots(context, builder, digits, arguments[1], ir.ArrayType(ir.IntType(32), 8))
        sources = _load(builder, numbers, arguments[2])
        bits = [_load(builder, slots, builder.extract_value(sources, bit)) for bit in range(8)]
        for distance, mask in ((4, 0x0F0F0F0F0F0F0F0F), (2, 0x3333333333333333), (1, 0x5555555555555555)):
            for low in (bit for bit in range(8) if not bit & distance):
                lowered = builder.lshr(bits[low], _PLANE(distance))
                swap = builder.and_(builder.xor(lowered, bits[low + distance]), _PLANE(mask))
                bits[low + distance] = builder.xor(bits[low + distance], swap)
                bits[low] = builder.xor(bits[low], builder.shl(swap, _PLANE(distance)))

        run = ir.VectorType(ir.IntType(32), PLANE_BYTES)
        target = builder.gep(_slots(context, builder, cells, arguments[3], ir.ArrayType(run, 8)), [arguments[4]])
        places = [builder.gep(target, [ir.IntType(32)(0), ir.IntType(32)(part)]) for part in range(8)]
        runs = [
            builder.zext(builder.bitcast(row_bytes, ir.VectorType(ir.IntType(8), PLANE_BYTES)), run)
            for row_bytes in bits
        ]
        with builder.if_else(builder.icmp_unsigned("==", arguments[5], ir.IntType(32)(0))) as (lowest, higher):
            with lowest:
                for place, digit_run in zip(places, runs, strict=True):
                    builder.store(digit_run, place, align=1)
            with higher:
                shifts = builder.insert_element(run(None), arguments[5], ir.IntType(32)(0))
                shifts = builder.shuffle_vector(shifts, shifts, run(0))
                for place, digit_run in zip(places, runs, strict=True):
                    builder.store(
                        builder.or_(builder.load(place, align=1), builder.shl(digit_run, shifts)), place, align=1
                    )

    return types.void(planes, digits, types.int64, cells, types.int64, types.uint32), emit


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(typing: Any, doubles: Any, index: Any) -> Any:
    """Starts loading `doubles[index]` into the cache. An index past the end is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.gep(_slots(context, builder, doubles, arguments[0], ir.DoubleType()), [arguments[1]])
        byte_pointer, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        hint = builder.module.declare_intrinsic(
            "llvm.prefetch", [byte_pointer], ir.FunctionType(ir.VoidType(), [byte_pointer, flag, flag, flag])
        )
        builder.call(hint, [builder.bitcast(address, byte_pointer), flag(0), flag(2), flag(1)])

    return types.void(doubles, types.int64), emit

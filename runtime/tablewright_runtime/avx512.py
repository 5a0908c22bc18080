"""The steps of a block that AVX-512 does in registers, as LLVM code. Each works on 64 rows.

`AVAILABLE` says whether numba compiles for a processor with those instructions. If not, they compile to nothing.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import intrinsic

from tablewright_runtime.layout.search_trees import UNPACKING_ORDER
from tablewright_runtime.layout.sliced_tables import ZIPPING_ORDER
from tablewright_runtime.vectors import data_of, load, store

AVAILABLE = "+avx512vbmi" in (codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES)

_INDEX = ir.IntType(64)
_WORDS, _BYTES = ir.VectorType(_INDEX, 8), ir.VectorType(ir.IntType(8), 64)
_DOUBLES, _FLOATS = ir.VectorType(ir.DoubleType(), 8), ir.VectorType(ir.FloatType(), 8)


def _step(signature: Any, emit: Callable[..., None]) -> Any:
    """Calls `emit` with the builder and the arguments. An array and the offset after it come as one address."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        given, values = iter(zip(signature.args, arguments, strict=True)), []
        for kind, value in given:
            is_array = isinstance(kind, types.Array)
            values.append(data_of(context, builder, kind, value, next(given)[1]) if is_array else value)
        if AVAILABLE:
            emit(builder, *values)

    return signature, generate


@intrinsic  # type: ignore[untyped-decorator]
def read_tile(typing: Any, address: Any, step: Any, narrow: Any, x: Any, offset: Any) -> Any:
    """Eight neighbouring features, as x[8, 64]. Rows are `step` bytes apart, and hold floats if `narrow`."""

    def emit(builder: Any, address: Any, step: Any, narrow: Any, x: Any) -> None:
        with builder.if_else(narrow) as branches:
            for branch, kind in zip(branches, (_FLOATS, _DOUBLES), strict=True):
                with branch, cgutils.for_range(builder, _INDEX(8)) as loop:
                    first = builder.add(address, builder.mul(builder.mul(loop.index, _INDEX(8)), step))
                    starts = (builder.add(first, builder.mul(step, _INDEX(row))) for row in range(8))
                    rows = [load(builder, builder.inttoptr(start, kind.as_pointer()), kind) for start in starts]
                    rows = [builder.fpext(row, _DOUBLES) for row in rows] if kind == _FLOATS else rows
                    for feature, values in enumerate(_transposed(builder, rows, 8)):
                        store(builder, values, x, builder.add(loop.index, _INDEX(8 * feature)))

    return _step(types.void(types.int64, types.int64, types.boolean, x, types.int64), emit)


@intrinsic  # type: ignore[untyped-decorator]
def bin_by_tree(
    typing: Any, x: Any, of_x: Any, edges: Any, of_edges: Any, bins: Any, of_bins: Any, levels: Any, to: Any, of_to: Any
) -> Any:
    """A byte for each value: its bin, by one of the `SearchTrees`."""

    def emit(builder: Any, x: Any, tree: Any, by_turns: Any, levels: Any, to: Any) -> None:
        keys = [load(builder, x, _WORDS, n) for n in range(8)]
        keys = [builder.xor(key, builder.or_(builder.ashr(key, _WORDS(63)), _WORDS(1 << 63))) for key in keys]
        root = _each(builder, load(builder, tree, _INDEX, 1))
        turns = [cgutils.alloca_once_value(builder, builder.zext(_reaches(builder, key, root), _WORDS)) for key in keys]
        met = [cgutils.alloca_once(builder, _WORDS) for _ in keys]
        with cgutils.for_range(builder, levels, _INDEX(1)) as level:
            width, places = builder.shl(_INDEX(1), level.index), [builder.load(turn) for turn in turns]
            for edge, place in zip(met, places, strict=True):
                builder.store(_picked(builder, builder.gep(tree, [width]), place), edge)
            with cgutils.for_range_slice(builder, _INDEX(16), width, _INDEX(16)) as (first, _):
                for edge, place in zip(met, places, strict=True):
                    picked = _picked(builder, builder.gep(tree, [builder.add(width, first)]), place)
                    here = _reaches(builder, place, _each(builder, first))
                    builder.store(builder.select(here, picked, builder.load(edge)), edge)
            for turn, key, edge, place in zip(turns, keys, met, places, strict=True):
                right = builder.or_(place, _each(builder, width))
                builder.store(builder.select(_reaches(builder, key, builder.load(edge)), right, place), turn)
        packed = _WORDS(0)
        for byte, turn in enumerate(turns):
            packed = builder.or_(packed, builder.shl(builder.load(turn), _WORDS(8 * byte)))
        by_row = _reordered(builder, builder.bitcast(packed, _BYTES), UNPACKING_ORDER)
        store(builder, _byte_at(builder, by_turns, by_row, 128), to)

    index = types.int64
    return _step(types.void(x, index, edges, index, bins, index, index, to, index), emit)


@intrinsic  # type: ignore[untyped-decorator]
def add_sliced(
    typing: Any, sums: Any, of_sums: Any, cells: Any, of_cells: Any, words: Any, of_words: Any, halves: Any, n_rows: Any
) -> Any:
    """Adds each row's value from one of the `SlicedTables`."""

    def emit(builder: Any, sums: Any, cells: Any, words: Any, halves: Any, n_rows: Any) -> None:
        with builder.if_else(builder.icmp_signed(">", halves, _INDEX(1))) as branches:
            for branch, upper in zip(branches, (128, None), strict=True):
                with branch, cgutils.for_range_slice(builder, _INDEX(0), n_rows, _INDEX(64)) as (row, _):
                    cell = _reordered(builder, load(builder, builder.gep(cells, [row]), _BYTES), ZIPPING_ORDER)
                    slices = [_byte_at(builder, builder.gep(words, [_INDEX(16 * n)]), cell, upper) for n in range(8)]
                    totals = builder.gep(sums, [row])
                    for n, values in enumerate(_transposed(builder, slices, 16)):
                        total = builder.fadd(load(builder, totals, _DOUBLES, n), builder.bitcast(values, _DOUBLES))
                        store(builder, total, totals, n)

    index = types.int64
    return _step(types.void(sums, index, cells, index, words, index, index, index), emit)


def _transposed(builder: Any, vectors: list[Any], run: int) -> list[Any]:
    """Three perfect shuffles of 8 vectors, within each run of this many entries."""
    count = vectors[0].type.count
    halves = [
        [start + half + n // 2 + n % 2 * count for start in range(0, count, run) for n in range(run)]
        for half in (0, run // 2)
    ]
    for _ in range(3):
        vectors = [_reordered(builder, vectors[n // 2], halves[n % 2], vectors[n // 2 + 4]) for n in range(8)]
    return vectors


def _reordered(builder: Any, vector: Any, order: Sequence[int], second: Any = None) -> Any:
    return builder.shuffle_vector(vector, second or vector, ir.VectorType(ir.IntType(32), len(order))(list(order)))


def _each(builder: Any, word: Any) -> Any:
    return _reordered(builder, builder.insert_element(_WORDS(None), word, _INDEX(0)), [0] * 8)


def _reaches(builder: Any, left: Any, right: Any) -> Any:
    return builder.icmp_unsigned(">=", left, right)


def _picked(builder: Any, table: Any, places: Any) -> Any:
    """table[places], from the two registers that begin there: 16 words or 128 bytes."""
    kind = places.type
    name = f"llvm.x86.avx512.vpermi2var.{'q' if kind == _WORDS else 'qi'}.512"
    permute = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 3), name)
    return builder.call(permute, [load(builder, table, kind), places, load(builder, table, kind, 1)])


def _byte_at(builder: Any, table: Any, places: Any, upper: int | None) -> Any:
    """table[places]. The bytes of places from 128 up, if there are any, begin `upper` entries on."""
    lower = _picked(builder, table, places)
    if upper is None:
        return lower
    is_upper = builder.icmp_signed("<", places, _BYTES(0))
    return builder.select(is_upper, _picked(builder, builder.gep(table, [_INDEX(upper)]), places), lower)

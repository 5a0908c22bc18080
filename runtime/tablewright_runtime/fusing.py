"""Fuses small grids into fewer, larger ones, so that a row needs fewer look-ups. This is layout: it is never saved."""

from collections import defaultdict
from collections.abc import Sequence
from math import log2

import numpy as np

from tablewright_runtime.arrays import Floats
from tablewright_runtime.grids import Axes, add_grids, common_axes
from tablewright_runtime.tables import Channel, GridTable

_CANDIDATES = 4  # hosts whose exact size is worked out for each grid
_OPEN_HOSTS = 1024  # the newest hosts that are looked at, which keeps fusing linear in the grids


def fuse_grids(grids: Sequence[GridTable], max_cells: int, *, padded: bool = False) -> list[GridTable]:
    """Grids with the same sum. None grows past `max_cells`, with each axis rounded up to a power of two if `padded`.

    Only the channels that a grid shares with its host save additions, so it joins only where those pay for the growth.
    """

    def axis_bits(axes: Axes) -> list[float]:
        return [(axis.size - 1).bit_length() if padded else log2(axis.size) for axis in axes]

    limit = log2(max_cells) + 1e-9
    hosts: list[tuple[Axes, list[GridTable]]] = []
    # Rings over the open hosts: the bits of each one's index, in all and by column, and the channels it has.
    host_at = np.zeros(_OPEN_HOSTS, np.intp)
    total_bits = np.full(_OPEN_HOSTS, np.inf)
    column_bits: dict[int, Floats] = defaultdict(lambda: np.zeros(_OPEN_HOSTS))
    has_channel: dict[Channel, Floats] = defaultdict(lambda: np.zeros(_OPEN_HOSTS))

    slot = 0
    for grid in sorted(grids, key=lambda grid: -len(grid.axes)):
        least_growth, shared = np.zeros(_OPEN_HOSTS), np.zeros(_OPEN_HOSTS)
        for column, needed_bits in zip(grid.columns, axis_bits(grid.axes), strict=True):
            least_growth += np.maximum(needed_bits - column_bits[column], 0)
        for channel in grid.channels:
            shared += has_channel[channel]
        hopeful = np.flatnonzero((shared > 0) & ((total_bits + least_growth <= limit) | (least_growth == 0)))
        promise = least_growth - shared + total_bits / 4
        promise[slot] = -np.inf  # neighbours tend to come from one tree, and so to share cuts
        offers: list[tuple[float, int, int, Axes]] = []
        for slot in hopeful[np.argsort(promise[hopeful], kind="stable")[:_CANDIDATES]].tolist():
            axes = common_axes(hosts[host_at[slot]][0], grid.axes)
            growth = sum(axis_bits(axes)) - total_bits[slot]
            pays = shared[slot] >= min(growth, len(grid.channels))
            if growth == 0 or (pays and total_bits[slot] + growth <= limit):
                offers.append((growth - shared[slot], len(offers), slot, axes))
        if offers:
            *_, slot, axes = min(offers)
            hosts[host_at[slot]] = (axes, [*hosts[host_at[slot]][1], grid])
        else:
            slot, axes = len(hosts) % _OPEN_HOSTS, grid.axes
            if len(hosts) >= _OPEN_HOSTS:
                for closed in hosts[host_at[slot]][1]:
                    for column in closed.columns:
                        column_bits[column][slot] = 0
                    for channel in closed.channels:
                        has_channel[channel][slot] = 0
            host_at[slot] = len(hosts)
            hosts.append((axes, [grid]))
        total_bits[slot] = sum(bits := axis_bits(axes))
        for axis, n_bits in zip(axes, bits, strict=True):
            column_bits[axis.column][slot] = n_bits
        for channel in grid.channels:
            has_channel[channel][slot] = 1
    return [add_grids(members, axes) for axes, members in hosts]

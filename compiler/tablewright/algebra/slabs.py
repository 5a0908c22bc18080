"""Stores a grid that is past the budget as several that fit and add up to it."""

from collections.abc import Iterator, Sequence

import numpy as np

from tablewright_runtime.arrays import Floats, Ints

Slab = tuple[Floats, list[Ints]]  # the values and, for each axis, the band of each bin


def can_store(monotone: Sequence[bool], cells: int, budget: int) -> bool:
    """A slab has two bands or more on each axis, and can be kept monotone along one axis but not along two."""
    return bool((cells if sum(monotone) > 1 else 2 ** len(monotone)) <= budget)


def slabs_of(cube: Floats, bands: list[Ints], monotone: Sequence[bool], budget: int) -> Iterator[Slab]:
    """Each slab is monotone where the whole is. A grid on one feature is exempt from the budget."""
    if cube.size <= budget or cube.ndim == 1:
        yield cube, bands
        return
    axis = int(np.argmax(cube.shape))
    width = max(budget // (cube.size // cube.shape[axis]), 2)
    cut = _as_windows if any(monotone) and not monotone[axis] else _as_steps
    for values, slab_bands in cut(np.moveaxis(cube, axis, 0), bands[axis], width):
        if values.any():
            yield from slabs_of(
                np.moveaxis(values, 0, axis), [*bands[:axis], slab_bands, *bands[axis + 1 :]], monotone, budget
            )


def _as_steps(cube: Floats, bands: Ints, width: int) -> Iterator[tuple[Floats, Ints]]:
    """A slab holds what its own bands add to the last band of the slab before."""
    for first in range(0, len(cube) - 1, width - 1):
        values = cube[first : first + width]
        yield values - values[0] if first else values, np.clip(bands - first, 0, len(values) - 1)


def _as_windows(cube: Floats, bands: Ints, width: int) -> Iterator[tuple[Floats, Ints]]:
    """A slab holds its own bands, and zero for all the rest."""
    for first in range(0, len(cube), width - 1):
        values = cube[first : first + width - 1]
        inside = (first <= bands) & (bands < first + len(values))
        yield np.concatenate([values, np.zeros_like(values[:1])]), np.where(inside, bands - first, len(values))

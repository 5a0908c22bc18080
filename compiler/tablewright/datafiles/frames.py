"""Numbers that a data frame holds as text, read as the reader of files would read them."""

import numpy as np
import pyarrow as pa

from tablewright.datafiles.cells import Cells
from tablewright.datafiles.inference import holds_numbers
from tablewright.datafiles.numbers import NumberReader
from tablewright.datafiles.spellings import Spellings
from tablewright_runtime.arrays import Floats
from tablewright_runtime.columns import TextColumn


def numbers_in(column: TextColumn, name: str) -> tuple[Floats, Spellings] | None:
    """The numbers and how they were written, or None for labels."""
    text = pa.array(column.labels, pa.string()).take(pa.array(column.codes, mask=column.codes < 0))
    cells = Cells("X", name, text, np.arange(len(text)), None, typed=True, in_frame=True)
    reader = NumberReader(None, None)
    if not holds_numbers(cells, reader):
        return None
    [numbers] = reader.read([cells])
    return np.asarray(numbers.to_numpy(zero_copy_only=False), np.float64), reader.spellings(cells)

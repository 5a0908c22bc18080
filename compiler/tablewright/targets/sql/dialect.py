"""What the generator needs to know about an engine, and how names and values are spelled in it."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tablewright_runtime.errors import TablewrightError

KEYED_ENTRY = "(SELECT val FROM {table} WHERE pos = {first} - 1 + {index})"
BACKSLASHED_NAMES = (("\\", "\\\\"), ("`", "\\`"), ("\n", "\\n"), ("\r", "\\r"))

# Characters that some engine, client or editor would change inside a literal. They are written by their codes.
_AWKWARD = re.compile(r"([\x00-\x1f\x7f\\$])")
_AWKWARD_OR_QUOTE = re.compile(r"([\x00-\x1f\x7f\\$'])")


class TooLarge(TablewrightError):
    """The query would pass a limit of its engine. The message says only which; callers add what would fit."""


class Costs(NamedTuple):
    """Measured nanoseconds, for each row and for planning. They choose between forms that give the same result."""

    branch: float  # one level of a CASE
    lookup: float
    map: float  # a lookup of what a bin adds to a word of positions, or a field of a record
    operation: float
    plan_branch: float
    plan_lookup: float
    plan_number: float  # an entry of an array
    guard: float = math.inf  # a test of whether corrections apply, with its addition


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """Text fields are `str.format` templates. Arrays count from 1."""

    name: str
    title: str
    costs: Costs

    quotes: str = '""'
    name_escapes: tuple[tuple[str, str], ...] = (('"', '""'),)
    forbidden_in_names: tuple[str, ...] = ("\0",)
    names_ignore_case: bool = True
    folds_to: Literal["lower", "upper"] | None = None  # the case in which a name with no quotes is stored
    name_bytes: int | None = None  # longer names are cut short
    column_length: int | None = None  # the characters in the name of a column of a table or view
    not_in_columns: str | None = None  # a pattern for what such a name cannot hold

    double_type: str = "DOUBLE"
    integer_type: str = "BIGINT"
    text_type: str = "TEXT"
    double_literal: str | None = None  # a cast from text, where a number with an exponent is no double
    all_digits: bool = False  # the engine's parser can misread the shortest form of a double
    smallest_double: float = 0.0
    infinity: tuple[str, str] | None = ("CAST('-Infinity' AS DOUBLE)", "CAST('Infinity' AS DOUBLE)")
    nan: str | None = "CAST('NaN' AS DOUBLE)"
    nan_is_unordered: bool = False  # or else it equals itself, and is above every number
    converts_decimals: bool = True  # a short literal such as 0.35 is known to become the nearest double
    string_literal: str = "'{}'"
    doubles_quotes: bool = True
    character: str = "chr({})"
    concat_operator: str | None = "||"  # or else the function CONCAT
    holds_nul: bool = True

    # Reading a column of any type.
    number: str = "CAST({x} AS DOUBLE)"
    flag: str | None = None  # like `number`, but takes booleans too
    missing: str = "{x} IS NULL OR isnan({x})"
    text: str  # compares byte by byte, whatever the column's collation
    label: str = "{}"  # a literal that compares with `text`
    sorts_labels: bool = True  # a search among sorted labels is sound, and faster than one flat CASE
    characters: str | None = None  # the column for functions of text, where `text` is not fit for them
    # The value of a numeric or boolean column, and NULL for a column of text. None for a function's typed arguments.
    text_as_number: str | None

    greatest: str = "GREATEST"
    clamp: str = "LEAST(GREATEST({x}, {low}), {high})"
    ln: str = "LN"
    search: str | None = None  # the number of {cuts} that are <= {x}
    terse_search: str | None = None  # a slow `search`, for a query that has no room for interpolation search
    search_keeps_null: bool = False  # and so gives NULL for just the missing values
    to_integer: str | None = None  # gives NULL for NaN. It enables the interpolation search
    truth_as_integer: str = "CAST({} AS BIGINT)"  # keeps NULL
    rounds_to_nearest: bool = False  # or else down
    array: str | None = None  # entry {index} of the list {values}
    lists_hold_doubles: bool = True  # with no exponent on each entry
    names_lists: bool = False  # lists, also of records, are cast from text in a step of one row, which is joined
    estimate_padding: str = (
        ""  # ends the first step when lists are joined. It adds no row, only to the planner's estimate
    )
    word_bits: int = 0  # of an integer into which the positions in several grids are packed
    widen: str | None = None  # makes a 64-bit integer
    compares_values: bool = False  # a CASE tests the inputs themselves, which can spare finding their bins
    guard_nesting: int = 0  # the levels of CASE for guarded corrections, on engines where they pay
    uncompiled: str | None = None  # keeps an expression from the engine's compiler
    conditional: str | None = None  # shorter than CASE, for shallow trees
    numbers_leaves: bool = False  # a tree is faster when its CASE gives a position and not the value
    flat_sum: int = 8  # terms that are added without parentheses

    # These keep the planner from copying a step's expressions into each place that uses them.
    fence: str = ""
    view_fence_column: str | None = None  # slower than `fence`, but lets a filter on a view reach the source
    step_addend: str = ""  # adds zero to a column of each step, to change how the engine compiles it

    # Lookup tables as real tables: entry {index} of the positions {first} to {last}, or else all of them as a pool.
    stored_entry: str | None = None
    stored_pool: str | None = None
    pool_entry: str = "{name}[{index}]"  # the pool is joined, unless this reads it from its {step}
    table_columns_end: str = ", PRIMARY KEY (pos))"
    transaction: tuple[str, str] | None = ("BEGIN", "COMMIT")
    creates_in_transaction: bool = True

    null_double: str = "NULL"
    null_text: str = "NULL"
    more_rows: str = "VALUES ({rows})"  # follows UNION ALL
    row_separator: str = "),\n("

    quick_bytes: float = math.inf  # past this, planning makes scoring one row slow
    comfortable_bytes: int = 14 * 2**20  # a query does not grow past this for the sake of speed
    max_bytes: int = 64 * 2**20
    max_view_bytes: int | None = None
    max_script_bytes: float = math.inf  # of several statements that are sent together
    max_tokens: int | None = None
    max_operands: int | None = None  # the identifiers and constants in one select list
    max_columns: int = 4000
    max_splits: float = math.inf  # of trees

    @property
    def has_arrays(self) -> bool:
        return bool(self.array) or self.names_lists

    def quote(self, name: str) -> str:
        if not isinstance(name, str) or not name:
            raise TablewrightError(f"{name!r} is not a name. Give tables and columns as text.")
        for forbidden in self.forbidden_in_names:
            if forbidden in name:
                raise TablewrightError(f"{self.title} cannot have {forbidden!r} in the name {name!r}. Rename it.")
        for plain, escaped in self.name_escapes:
            name = name.replace(plain, escaped)
        return self.quotes[0] + name + self.quotes[1]

    def string(self, text: str) -> str:
        parts = (_AWKWARD if self.doubles_quotes else _AWKWARD_OR_QUOTE).split(text)
        pieces = [
            self.character.format(ord(part)) if position % 2 else self.string_literal.format(part.replace("'", "''"))
            for position, part in enumerate(parts)
            if part or not text
        ]
        if len(pieces) == 1:
            return pieces[0]
        if self.concat_operator:
            return "(" + f" {self.concat_operator} ".join(pieces) + ")"
        return f"CONCAT({', '.join(pieces)})"

    def can_hold(self, text: str) -> bool:
        return self.holds_nul or "\0" not in text

    def digits(self, value: float) -> str:
        """A finite double, with an exponent so that no engine takes it for a decimal."""
        text = f"{value:.17g}" if self.all_digits else repr(float(value))
        return text if "e" in text else f"{text.removesuffix('.0')}e0"

    def list_of(self, values: Iterable[float]) -> str:
        """The entries of an array of doubles."""
        return ",".join(map(repr if self.lists_hold_doubles else self.digits, values))

    def double(self, value: float) -> str:
        return self.double_literal.format(repr(float(value))) if self.double_literal else self.digits(value)

    def cut(self, value: float) -> str:
        """The right side of `x < value`, moved up to the next number that the engine has."""
        tiny = 0 < abs(value) < self.smallest_double
        return self.double(self.smallest_double * (value > 0) if tiny else value)

    def any_double(self, value: float) -> str:
        """A row's value, which the engine must be able to hold."""
        if math.isnan(value):
            return self.nan or "NULL"
        return self.infinity[value > 0] if self.infinity and math.isinf(value) else self.double(value)

    def rows(self, rows: Iterable[str], columns: Iterable[str]) -> str:
        return self.more_rows.format(rows=self.row_separator.join(rows), columns=", ".join(columns))

"""The estimators' parameters, checked."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from tablewright.algebra.lowering import check_budget
from tablewright.data.arguments import finite_number, whole_number
from tablewright.data.rules import Rules
from tablewright_runtime.errors import TablewrightError, checked_choice
from tablewright_runtime.record import ClassLabel
from tablewright_runtime.threads import thread_count

ENGINES = ("native", "xgboost", "lightgbm")
HURDLE_MODES = ("adaptive", "fixed")
_MAX_DEPTH = 8  # a leaf's number fits a byte
_NATIVE_DEPTH, _OUTSIDE_DEPTH = 6, 3  # the native engine can deepen a tree without adding a feature to it


@dataclass(frozen=True)
class Settings:
    rules: Rules | None
    unknown: Any  # checked once the number of classes is known
    engine: str
    engine_params: Mapping[str, Any]
    max_interaction_order: int
    max_depth: int
    has_depth: bool  # whether the user set it
    interaction_gain_hurdle: float
    interaction_gain_hurdle_mode: str
    table_budget_cells: int
    table_budget_order_shrink: float
    max_table_cells: int
    n_estimators: int | None
    learning_rate: float | None
    early_stopping: bool
    seed: int
    threads: int

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """From an estimator's `get_params()`."""

        def optional_count(name: str) -> int | None:
            return None if given[name] is None else whole_number(name, given[name], 1)

        check_budget(given["max_table_cells"])
        order = whole_number("max_interaction_order", given["max_interaction_order"], 1, _MAX_DEPTH)
        engine, has_depth = checked_choice("engine", given["engine"], ENGINES), given["max_depth"] is not None
        usual_depth = max(order, _NATIVE_DEPTH) if engine == "native" else _OUTSIDE_DEPTH
        depth = whole_number("max_depth", given["max_depth"], 1, _MAX_DEPTH) if has_depth else usual_depth
        usual_budget = 4096 if order > 3 or (has_depth and depth > 3) else 2_000_000
        rate = given["learning_rate"]
        if rate is not None and not (isinstance(rate, Real) and 0 < float(rate) <= 1):
            raise TablewrightError(f"learning_rate={rate!r} is not valid. Use a number above 0 and up to 1, or None.")
        if not isinstance(given["engine_params"], Mapping | None):
            raise TablewrightError(f"engine_params={given['engine_params']!r} is not valid. Use a dict of settings.")
        if not isinstance(given["early_stopping"], bool | np.bool_):
            raise TablewrightError(f"early_stopping={given['early_stopping']!r} is not valid. Use True or False.")
        mode = checked_choice("interaction_gain_hurdle_mode", given["interaction_gain_hurdle_mode"], HURDLE_MODES)
        rules = None if given["rules"] is None else Rules.of(given["rules"])
        return cls(
            rules=rules,
            unknown=("worst" if rules else "average") if given["unknown"] is None else given["unknown"],
            engine=engine,
            engine_params=dict(given["engine_params"] or {}),
            max_interaction_order=order,
            max_depth=depth,
            has_depth=has_depth,
            interaction_gain_hurdle=finite_number("interaction_gain_hurdle", given["interaction_gain_hurdle"], 0),
            interaction_gain_hurdle_mode=mode,
            table_budget_cells=optional_count("table_budget_cells") or usual_budget,
            table_budget_order_shrink=finite_number("table_budget_order_shrink", given["table_budget_order_shrink"], 1),
            max_table_cells=int(given["max_table_cells"]),
            n_estimators=optional_count("n_estimators"),
            learning_rate=None if rate is None else float(rate),
            early_stopping=bool(given["early_stopping"]),
            seed=_seed(given["random_state"]),
            threads=thread_count(given["n_jobs"]),
        )

    def for_record(self) -> dict[str, ClassLabel | None]:
        """Leaves out the threads, which do not change the model, and what the engine does not use."""
        if self.rules:
            return {}
        unused = () if self.engine == "native" else ("interaction_", "table_budget")
        skipped = ("rules", "unknown", "threads", "engine_params", "has_depth", *unused)
        noted = {part.name: getattr(self, part.name) for part in fields(self) if not part.name.startswith(skipped)}
        if self.engine == "native" and not self.has_depth:
            noted["max_depth"] = None
        return noted | {f"engine_params.{name}": str(value) for name, value in self.engine_params.items()}


def _seed(random_state: Any) -> int:
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    return whole_number("random_state", random_state, 0, 2**32 - 1)

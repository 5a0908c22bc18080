"""Builds each `Output` of a model, once and on first use."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tablewright_runtime.card import Card
from tablewright_runtime.contributions import Decomposition, DeepTrees, by_feature, by_table, split_trees
from tablewright_runtime.errors import TablewrightError, require_known
from tablewright_runtime.exact_sums import with_exact_sums
from tablewright_runtime.links import Link
from tablewright_runtime.outputs import Grading, Output, Ranking
from tablewright_runtime.parts import ModelParts
from tablewright_runtime.tables import TableSum
from tablewright_runtime.unknowns import count_of_unknowns

OUTPUT_NAMES = ("prediction", "raw", "contributions", "points", "reasons", "grade", "unknowns")


class ModelOutputs:
    def __init__(self, model: ModelParts) -> None:
        self._model = model

    def named(self, name: str) -> Output:
        require_known("output", name, OUTPUT_NAMES)
        output: Output = getattr(self, name)
        return output

    @cached_property
    def prediction(self) -> Output:
        return self._score("prediction", self._model.link)

    @cached_property
    def raw(self) -> Output:
        return self._score("raw", "identity")

    @cached_property
    def contributions(self) -> Output:
        model = self._model
        return self._shares(by_feature(model.sums, model.features, model.require_reference()), model.feature_names)

    @cached_property
    def table_contributions(self) -> Output:
        model = self._model
        parts = by_table(model.sums, model.features, model.require_reference())
        return self._shares(parts, [f"table_{n}" for n in range(parts.sums.n_outputs // len(parts.base))])

    @cached_property
    def points(self) -> Output:
        card = self._card("points")
        sums = card.whole_points or card.scale.points_of(self._model.sums)
        return Output("points", with_exact_sums(sums, self._model.features), (), ("points",), refusal=self._refusal)

    @cached_property
    def reasons(self) -> Output:
        if (reasons := self._card("reasons").reasons) is None:
            raise TablewrightError("This scorecard was made without reasons. Make it again with n_reasons above 0.")
        shortfalls = with_exact_sums(reasons.shortfalls, self._model.features)
        sums = TableSum(np.concatenate([shortfalls.intercept, np.arange(len(reasons.texts))]), shortfalls.tables)
        columns = tuple(f"reason_{place + 1}" for place in range(reasons.count))
        ranking = Ranking(reasons.count, reasons.texts)
        deep, features = None, self._model.features
        if reasons.deep and (trees := split_trees(self.points.sums)):
            deep = DeepTrees(trees, features, self._model.require_reference(), 1, list(map(reasons.of_bins, features)))
        return Output("reasons", sums, (reasons.count,), columns, ranking=ranking, deep=deep, refusal=self._refusal)

    @cached_property
    def grade(self) -> Output:
        if not (grades := self._card("grades").scale.grades[::-1]):
            raise TablewrightError("This scorecard has no rating grades. Make it again with grades= (--grade).")
        cuts = tuple(least for _, least in grades if least is not None)
        grading = Grading(cuts, tuple(name for name, _ in grades))
        return Output("grade", self.points.sums, (), ("grade",), refusal=self._refusal, grading=grading)

    @cached_property
    def unknowns(self) -> Output:
        """Its sum is over the model's `checked_features`."""
        return Output("unknowns", count_of_unknowns(self._model.checked_features), (), ("unknowns",))

    @property
    def _refusal(self) -> Output | None:
        return self.unknowns if self._model.record.unknown == "refuse" else None

    @cached_property
    def _scored_sums(self) -> TableSum:
        return with_exact_sums(self._model.sums, self._model.features)

    def _score(self, name: str, link: Link) -> Output:
        if self._model.sums.n_outputs == 1:
            return Output(name, self._scored_sums, (), (name,), link, refusal=self._refusal)
        columns = tuple(f"{name}_{label}" for label in self._model.output_labels)
        return Output(name, self._scored_sums, (len(columns),), columns, link, refusal=self._refusal)

    def _shares(self, parts: Decomposition, names: Sequence[str]) -> Output:
        suffixes = [f"_{label}" for label in self._model.output_labels] if len(parts.base) > 1 else [""]
        columns = tuple(f"contribution_{name}{suffix}" for name in names for suffix in suffixes)
        shape, base = (len(names), *self.raw.shape), tuple(parts.base.tolist())
        return Output("contributions", parts.sums, shape, columns, base=base, deep=parts.deep, refusal=self._refusal)

    def _card(self, wanted: str) -> Card:
        if self._model.card is None:
            raise TablewrightError(
                f"Only a scorecard has {wanted}, and a changed one is a scorecard no longer. "
                "Make one from this model with tw.scorecard (tablewright scorecard)."
            )
        return self._model.card

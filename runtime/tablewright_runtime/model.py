"""The compiled model: features, an intercept, tables and a link."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tablewright_runtime.arrays import Floats, Mask
from tablewright_runtime.card import Card
from tablewright_runtime.centring import centred_on
from tablewright_runtime.encoding import Encoder, per_row_amounts
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.features import Reference, bin_rows, reference_of
from tablewright_runtime.files import PathLike
from tablewright_runtime.model_outputs import ModelOutputs
from tablewright_runtime.outputs import Output
from tablewright_runtime.parts import ModelParts
from tablewright_runtime.profiles import profile_of, score_spread
from tablewright_runtime.record import ReferenceRows, Spread
from tablewright_runtime.saving import model_hash, save
from tablewright_runtime.scoring import Scorer
from tablewright_runtime.single_row import RowScorer
from tablewright_runtime.strided import Rows
from tablewright_runtime.summary import summarise
from tablewright_runtime.tables import TableSum

_ROWS_WORTH_A_PLAN = 20_000  # fewer are looked up in grids sooner than a scorer is planned


class Contributions(NamedTuple):
    """`base + values.sum(axis=1)` is the raw score."""

    base: float | Floats  # a number, or [K]
    values: Floats  # [N, F] or [N, F, K]


@dataclass(frozen=True, eq=False, repr=False)
class Model(ModelParts):
    """A compiled model, as training, `compile` and `load` give it. Immutable: `dataclasses.replace` makes another.

    Args:
        features: The inputs, with their bins.
        sums: The intercept and the tables, which add up to the raw score.
        link: What turns the raw score into a prediction.
        record: What is known of the model beyond its numbers.
        reference: For each feature, the share of the reference rows in each bin.
    """

    _scorers: dict[TableSum, Scorer] = field(default_factory=dict, init=False)
    _row_scorers: dict[Output, RowScorer] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        points = f", points against the bad class {self.card.scale.bad_class!r}" if self.card else ""
        return (
            f"<Model: {len(self.features)} features, {len(self.sums.tables):,} tables, "
            f"{self.sums.cells:,} cells, {self.link} link{points}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Copies and worker processes get the model without its caches.
        arguments = tuple(getattr(self, part.name) for part in fields(self) if part.init)
        return type(self), arguments, {"card": self.card, "older_file": self.older_file}

    @cached_property
    def hash(self) -> str:
        """SHA-256 of the model file that `save` writes."""
        return model_hash(self)

    def save(self, path: PathLike) -> None:
        save(self, path)

    def summary(self) -> str:
        """The tables, their cells and what the budget did."""
        return summarise(self)

    def encode(self, X: Any) -> Floats:
        """The rows as the [N, F] matrix that C and ONNX take: labels as codes, NaN for missing."""
        return self._encoder(X)

    def predict(self, X: Any, n_jobs: int | None = None, *, exposure: Any = None) -> Floats:
        """Response scale: [N] values or P(second class), or [N, K] with K outputs. Exposure multiplies it."""
        return self._score(self._outputs.prediction, X, n_jobs, exposure)

    def predict_raw(self, X: Any, n_jobs: int | None = None) -> Floats:
        """Link scale: the intercept plus one cell from each table."""
        return self._score(self._outputs.raw, X, n_jobs)

    def contributions(
        self, X: Any, n_jobs: int | None = None, *, by: Literal["feature", "table"] = "feature"
    ) -> Contributions:
        """Each feature's exact Shapley value against the reference, or each table's distance from its mean."""
        if by not in ("feature", "table"):
            raise TablewrightError(f"by={by!r} is not a way to split the score. Use 'feature' or 'table'.")
        output = self._outputs.contributions if by == "feature" else self._outputs.table_contributions
        base = np.array(output.base) if len(output.base) > 1 else output.base[0]
        return Contributions(base, self.evaluate(output, self._encoder.for_scoring(X, n_jobs), n_jobs))

    def points(self, X: Any, n_jobs: int | None = None) -> Floats:
        """A scorecard's points, [N]. Higher is safer."""
        return self._score(self._outputs.points, X, n_jobs)

    def reasons(self, X: Any, n_jobs: int | None = None) -> NDArray[Any]:
        """A scorecard's reasons, [N, count]: texts from the largest shortfall down, then None."""
        return self.evaluate(self._outputs.reasons, self._encoder.for_scoring(X, n_jobs), n_jobs)

    def grade(self, X: Any, n_jobs: int | None = None) -> NDArray[Any]:
        """The name of a scorecard's rating grade, [N]."""
        return self.evaluate(self._outputs.grade, self._encoder.for_scoring(X, n_jobs), n_jobs)

    def unknowns(self, X: Any, n_jobs: int | None = None) -> NDArray[np.int64]:
        """How many of each row's inputs training never saw, [N]: blanks, codes, labels and numbers out of range."""
        return self.evaluate(self._outputs.unknowns, self._encoder.for_scoring(X, n_jobs), n_jobs).astype(np.int64)

    def refuses(self, rows: Rows, n_jobs: int | None = None) -> Mask:
        """For each encoded row, whether the model gives it no result."""
        if self.record.unknown != "refuse":
            return np.zeros(len(rows), np.bool_)
        return self.evaluate(self._outputs.unknowns, rows, n_jobs) > 0

    def with_card(self, card: Card | None) -> Self:
        """The same model with the points and reasons that `tw.scorecard` worked out for it."""
        model = replace(self)
        vars(model)["card"] = card
        return model

    def with_reference(self, data: Any, sample_weight: Any = None) -> Self:
        """The same model, with these rows as the population that contributions and reports compare against."""
        rows = self.encode(data)
        weights = None if sample_weight is None else per_row_amounts(sample_weight, len(rows), "sample_weight")
        if not len(rows) or (weights is not None and not weights.any()):
            raise TablewrightError("The reference data has no rows with any weight. Pass at least one.")
        return self.with_encoded_reference(rows, weights)

    def with_encoded_reference(
        self, rows: Floats, weights: Floats | None, outcomes: Floats | None = None, shares: Reference | None = None
    ) -> Self:
        """`with_reference`, for rows and weights that are encoded and checked. A fit has their outcomes and shares."""
        reference = shares or reference_of(self.features, bin_rows(self.features, rows), weights)
        features, sums = centred_on(self.features, self.sums, rows, weights)
        record = self.record.replace(reference_rows=ReferenceRows.of(len(rows), weights))
        return replace(self, features=features, sums=sums, reference=reference, record=record).profiled(
            rows, weights, outcomes
        )

    def profiled(self, rows: Floats, weights: Floats | None, outcomes: Floats | None = None) -> Self:
        """With a record of how its encoded reference rows score. `outcomes` are those of a fit, per unit of weight."""
        profile = profile_of(self, self.score_once, rows, np.ones(len(rows)) if weights is None else weights, outcomes)
        model = replace(self, record=self.record.replace(profile=profile)).with_card(self.card)
        model._scorers.update(self._scorers)
        return model

    @cached_property
    def score_spread(self) -> Spread | None:
        """Tenths of the raw score over the reference rows, if they are known for these tables."""
        return score_spread(self, self.score_once)

    def score_once(self, rows: Floats, n_jobs: int | None = None) -> Floats:
        """Raw scores [N, K] of encoded rows, with none refused, from a model that may never score again."""
        sums = self._outputs.raw.sums
        if len(rows) > _ROWS_WORTH_A_PLAN or sums.slopes or any(table.kind == "tree" for table in sums.tables):
            return self.scorer(sums)(rows, n_jobs, "identity")
        return sums.constants_at(bin_rows(self.features, rows))

    def output(self, name: str) -> Output:
        """The prediction, raw, contributions, points, reasons, grade or unknowns, as targets render it."""
        return self._outputs.named(name)

    def outputs(self, names: str | Sequence[str], exposure: str | None = None) -> list[Output]:
        """The outputs that a user asked for, checked together with the name of an exposure input."""
        outputs = [self.output(name) for name in dict.fromkeys([names] if isinstance(names, str) else names)]
        if not outputs:
            raise TablewrightError("outputs is empty. Name at least one, such as 'prediction'.")
        if exposure is not None:
            self.require_exposure()
            if not isinstance(exposure, str) or not exposure:
                raise TablewrightError(f"exposure={exposure!r} is not a name. Give the name of the exposure input.")
            if all(output.name != "prediction" for output in outputs):
                raise TablewrightError("Exposure multiplies only the prediction. Add 'prediction' to outputs.")
        return outputs

    def _score(self, output: Output, X: Any, n_jobs: int | None, exposure: Any = None) -> Floats:
        """The prediction, the raw score or the points of a user's rows."""
        if type(X) is dict and exposure is None and not output.refusal and (row := self._encoder.plain_row(X)):
            if (scorer := self._row_scorers.get(output)) is None:
                plans = self.scorer(output.sums)
                scorer = RowScorer(plans.binning, plans.row_plan, plans.n_outputs, output.link)
                self._row_scorers[output] = scorer
            return scorer.score(row)
        return self.evaluate(output, self._encoder.for_scoring(X, n_jobs), n_jobs, exposure)

    def evaluate(self, output: Output, rows: Rows, n_jobs: int | None = None, exposure: Any = None) -> NDArray[Any]:
        """An output on encoded rows, as [N, *output.shape]."""
        result: NDArray[Any] = self.totals(output, rows, n_jobs)
        if output.ranking:
            result = output.ranking.top_texts(result)
        elif output.grading:
            result = output.grading.texts_of(result)
        if exposure is not None and output.name == "prediction":
            self.require_exposure()
            result *= per_row_amounts(exposure, len(rows), "exposure")[:, None]
        if output.refusal:
            result[self.refuses(rows, n_jobs)] = None if output.is_text else np.nan
        return result.reshape(len(rows), *output.shape)

    def totals(self, output: Output, rows: Rows, n_jobs: int | None = None) -> Floats:
        """An output's numbers, [N, sums], before any ranking, grading or refusal."""
        scorer = self._unknowns_scorer if output.name == "unknowns" else self.scorer(output.sums)
        totals = scorer(rows, n_jobs, output.link)
        if output.deep:
            output.deep.add_to(totals, np.asarray(rows, np.float64), n_jobs)
        return totals

    def require_exposure(self) -> None:
        """Refuses a model whose prediction is not known to be a rate."""
        if self.link != "log":
            raise TablewrightError(f"Exposure needs a log link, but this model's is {self.link}. Leave it out.")
        if not self.record.takes_exposure:
            raise TablewrightError(
                "The source model does not record how exposure entered its training, so its rate is unknown. "
                "Compile it again with trained_with= (--trained-with) to say how."
            )

    def scorer(self, sums: TableSum) -> Scorer:
        """The plan of one of this model's sums, made once."""
        if sums not in self._scorers:
            self._scorers[sums] = Scorer(self.features, sums)
        return self._scorers[sums]

    @cached_property
    def _unknowns_scorer(self) -> Scorer:
        return Scorer(self.checked_features, self._outputs.unknowns.sums)

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self.features)

    @cached_property
    def _outputs(self) -> ModelOutputs:
        return ModelOutputs(self)

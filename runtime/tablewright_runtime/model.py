"""The compiled model: features, an intercept, tables and a link."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from tablewright_runtime.arrays import Floats
from tablewright_runtime.encoding import encode, per_row_amounts
from tablewright_runtime.errors import TablewrightError, suggest
from tablewright_runtime.features import Feature, Reference
from tablewright_runtime.files import PathLike
from tablewright_runtime.links import INVERSE_LINKS, Link
from tablewright_runtime.outputs import Output
from tablewright_runtime.record import Record
from tablewright_runtime.scoring import Scorer
from tablewright_runtime.tables import TableSum

OUTPUT_NAMES = ("prediction", "raw")


class TableInfo(NamedTuple):
    features: tuple[str, ...]
    cells: int
    kind: Literal["grid", "tree"]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Immutable: derive another with `dataclasses.replace`."""

    features: tuple[Feature, ...]
    sums: TableSum
    link: Link
    record: Record
    reference: Reference | None = None
    _scorers: dict[TableSum, Scorer] = field(default_factory=dict, init=False)

    def __repr__(self) -> str:
        return (
            f"<Model: {len(self.features)} features, {len(self.sums.tables):,} tables, "
            f"{self.sums.cells:,} cells, {self.link} link>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        # Copies and worker processes get the model without its caches.
        return type(self), tuple(getattr(self, part.name) for part in fields(self) if part.init)

    @property
    def feature_names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def tables(self) -> list[TableInfo]:
        """A description of each table in `sums.tables`."""
        names = self.feature_names
        return [TableInfo(tuple(names[c] for c in t.columns), t.cells, t.kind) for t in self.sums.tables]

    @cached_property
    def output_labels(self) -> tuple[str, ...]:
        """A name for each of the K raw scores: its class, or else its number."""
        classes, n_outputs = self.record.classes, self.sums.n_outputs
        return tuple(map(str, classes if len(classes) == n_outputs else range(n_outputs)))

    @cached_property
    def hash(self) -> str:
        """SHA-256 of the model file that `save` writes."""
        from tablewright_runtime.modelfile import model_hash

        return model_hash(self)

    def save(self, path: PathLike) -> None:
        from tablewright_runtime.modelfile import save

        save(self, path)

    def summary(self) -> str:
        """The tables, their cells and what the budget did."""
        from tablewright_runtime.summary import summarise

        return summarise(self)

    def position(self, feature_name: str) -> int:
        names = self.feature_names
        if feature_name not in names:
            raise TablewrightError(f"The model has no feature {feature_name!r}. {suggest(feature_name, names)}")
        return names.index(feature_name)

    def encode(self, X: Any) -> Floats:
        """The rows as the [N, F] matrix that C and ONNX take: labels as codes, NaN for missing."""
        return encode(self.features, X)

    def predict(self, X: Any, n_jobs: int | None = None, *, exposure: Any = None) -> Floats:
        """Response scale: [N] values or P(second class), or [N, K] with K outputs. Exposure multiplies it."""
        return self.evaluate(self._prediction, self.encode(X), n_jobs, exposure)

    def predict_raw(self, X: Any, n_jobs: int | None = None) -> Floats:
        """Link scale: the intercept plus one cell from each table."""
        return self.evaluate(self._raw, self.encode(X), n_jobs)

    def output(self, name: str) -> Output:
        """One of `OUTPUT_NAMES`, as targets render it."""
        if name not in OUTPUT_NAMES:
            raise TablewrightError(f"There is no output {name!r}. {suggest(name, OUTPUT_NAMES)}")
        output: Output = getattr(self, f"_{name}")
        return output

    def evaluate(self, output: Output, rows: Floats, n_jobs: int | None = None, exposure: Any = None) -> NDArray[Any]:
        """An output on encoded rows, as [N, *output.shape]."""
        if (scorer := self._scorers.get(output.sums)) is None:
            scorer = self._scorers[output.sums] = Scorer(self.features, output.sums)
        result = INVERSE_LINKS[output.link](scorer(rows, n_jobs))
        if exposure is not None and output.name == "prediction":
            self.require_exposure()
            result *= per_row_amounts(exposure, len(rows), "exposure")[:, None]
        return result.reshape(len(rows), *output.shape)

    def require_exposure(self) -> None:
        """Refuses a model whose prediction is not known to be a rate."""
        if self.link != "log":
            raise TablewrightError(f"Exposure needs a log link, but this model's is {self.link}. Leave it out.")
        if not self.record.takes_exposure:
            raise TablewrightError(
                "The source model does not record how exposure entered its training, so its rate is unknown. "
                "Compile it again with trained_with= (--trained-with) to say how."
            )

    @cached_property
    def _prediction(self) -> Output:
        return self._score_output("prediction", self.link)

    @cached_property
    def _raw(self) -> Output:
        return self._score_output("raw", "identity")

    def _score_output(self, name: str, link: Link) -> Output:
        if self.sums.n_outputs == 1:
            return Output(name, self.sums, (), (name,), link)
        columns = tuple(f"{name}_{label}" for label in self.output_labels)
        return Output(name, self.sums, (len(columns),), columns, link)

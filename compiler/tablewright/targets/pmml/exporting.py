"""Writes the document: its inputs, one model element, and a field for each column of each output."""

import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from xml.etree.ElementTree import Element, indent, tostring

from tablewright import __version__
from tablewright.targets.manifest import Manifest, check_exposure_is_numeric, prepared
from tablewright.targets.pmml.elements import Expression, Fields, apply, element, expression, typed
from tablewright.targets.pmml.finishing import results_of
from tablewright.targets.pmml.reason_codes import Characteristic, with_reason_codes
from tablewright.targets.pmml.scorecard import characteristics
from tablewright.targets.pmml.sums import Sums
from tablewright_runtime.errors import TablewrightError, TooLargeToExport
from tablewright_runtime.features import Feature, NumericFeature, TextFeature
from tablewright_runtime.files import write_atomically
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import DEFAULT_OUTPUTS, Output, with_refusal
from tablewright_runtime.summary import prediction_meaning
from tablewright_runtime.tables import TableSum, TreeTable

_MOST_NUMBERS = 250_000  # each takes about 450 bytes, and an evaluator holds the whole document
_MOST_LEVELS = 90  # each is an element within the last, and XML parsers limit nesting
_READABLE_CELLS = 1000  # up to here each cell is an attribute, with conditions on the raw values
_HASH = "model_hash"
# The schema wants the cells of an inline table in a namespace of their own.
_NAMESPACES = {"xmlns": "http://www.dmg.org/PMML-4_4", "xmlns:data": "urn:tablewright:cells"}


def write(
    model: Model, path: Path, *, outputs: str | Sequence[str] = DEFAULT_OUTPUTS, exposure: str | None = None
) -> None:
    model, chosen = prepared(model, outputs, exposure)
    check_exposure_is_numeric(model, exposure)
    _check_size(chosen)
    columns = [_HASH, *(column for output in chosen for column in output.columns)]
    inputs = {feature.name: feature for feature in model.features}
    if exposure is not None:
        inputs.setdefault(exposure, NumericFeature(exposure))
    scoring = _Scoring(model, chosen, exposure, Fields([*inputs, *columns])).element()
    named = {part.get("field") for part in scoring.iter()}
    read = [feature for name, feature in inputs.items() if name in named] or [model.features[0]]
    _check_names([*(feature.name for feature in read), *columns])
    scoring.insert(0, element("MiningSchema", *(element("MiningField", name=feature.name) for feature in read)))
    header = element(
        "Header",
        element("Application", name="Tablewright", version=__version__),
        element("Annotation", text=Manifest.of("pmml", model, chosen, exposure).line()),
        description=prediction_meaning(model),
    )
    dictionary = element("DataDictionary", *map(_data_field, read), numberOfFields=len(read))
    document = element("PMML", header, dictionary, scoring, **_NAMESPACES, version="4.4")
    indent(document, " ")
    text = tostring(document, "unicode").replace("\r", "&#13;")
    write_atomically(path, f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n')


class _Scoring:
    """The model element gives one number: a card's points, or else the first total. The rest are transformations."""

    def __init__(self, model: Model, outputs: Sequence[Output], exposure: str | None, fields: Fields) -> None:
        self._model, self._outputs, self._exposure, self._fields = model, outputs, exposure, fields
        self._sums = Sums(model.features, fields)
        self._results: list[Element] = []
        is_card = model.card and _is_readable(model.output("points").sums)
        self._core = model.output("points") if is_card else outputs[0]
        self._scores_itself = _needs_no_expressions(self._core.sums)
        self._coded = with_reason_codes(model) if is_card else None

    def element(self) -> Element:
        tag, core = self._core_element()
        for output in self._outputs:
            self._add(output)
        self._result(_HASH, "string", element("Constant", text=self._model.hash, dataType="string"))
        parts = [element("Output", *self._results)]
        parts += [element("LocalTransformations", *self._fields.derived)] if self._fields.derived else []
        if tag != "Scorecard":
            return element(tag, *parts, core, functionName="regression")
        return element(
            "Scorecard",
            *parts,
            core,
            functionName="regression",
            initialScore=self._core.sums.intercept.item(),
            useReasonCodes="true" if self._coded else "false",
            reasonCodeAlgorithm="pointsBelow" if self._coded else None,
        )

    def _core_element(self) -> tuple[str, Element]:
        """The kind of model element, and the part of it that scores."""
        sums = self._core.sums
        if _is_readable(sums):
            parts = self._coded or list(map(Characteristic, sums.tables))
            return "Scorecard", characteristics(self._model.features, parts)
        if self._scores_itself:
            return "MiningModel", self._sums.segmentation(sums)
        predictor = element("NumericPredictor", name=self._totals(self._core)[0], coefficient=1)
        return "RegressionModel", element("RegressionTable", predictor, intercept=0)

    def _add(self, output: Output) -> None:
        data_type = "string" if output.is_text else "double"
        results: list[Expression]
        if output.name == "points" and self._scores_itself and not output.refusal and output.sums is self._core.sums:
            self._result(output.name, data_type, feature="predictedValue")
            return
        if output.name == "reasons" and self._coded:
            codes = [self._interim(data_type, feature="reasonCode", rank=str(n + 1)) for n in range(*output.shape)]
            # Where the reasons run out, some evaluators repeat the last.
            results = [codes[0]]
            for before, code in pairwise(codes):
                is_new = apply("if", apply("notEqual", before, code), code)
                results.append(apply("if", apply("isNotMissing", code), is_new))
        else:
            results = results_of(output, self._totals(output), self._fields)
        for column, result in zip(output.columns, results, strict=True):
            if output.name == "prediction" and (exposure := self._exposure):
                limits = apply("greaterOrEqual", exposure, 0.0), apply("lessOrEqual", exposure, sys.float_info.max)
                result = apply("if", apply("and", *limits), apply("*", result, exposure))
            if output.refusal:  # with no third argument, the result is missing
                result = apply("if", apply("equal", self._totals(output.refusal)[0], 0.0), result)
            self._result(column, data_type, result)

    def _totals(self, output: Output) -> list[str]:
        if self._scores_itself and output.sums is self._core.sums:
            return [self._interim("double", feature="predictedValue")]
        return self._sums.totals(output.sums, output.name)

    def _interim(self, data_type: str, **attributes: str) -> str:
        name = self._fields.free_name(" ".join(attributes.values()))
        self._result(name, data_type, None, isFinalResult="false", **attributes)
        return name

    def _result(self, name: str, data_type: str, value: Expression | None = None, /, **attributes: str) -> None:
        content = [] if value is None else [expression(value)]
        attributes = {"feature": "transformedValue"} | attributes
        self._results.append(element("OutputField", *content, name=name, **typed(data_type), **attributes))


def _needs_no_expressions(sums: TableSum) -> bool:
    return sums.n_outputs == 1 and not sums.slopes and any(table.cells > 1 for table in sums.tables)


def _is_readable(sums: TableSum) -> bool:
    return _needs_no_expressions(sums) and sums.cells <= _READABLE_CELLS


def _check_size(outputs: Sequence[Output]) -> None:
    tables = [table for sums in {output.sums for output in with_refusal(outputs)} for table in sums.tables]
    if (numbers := sum(table.values.size for table in tables)) > _MOST_NUMBERS:
        raise TooLargeToExport(
            f"The tables hold {numbers:,} numbers, and the limit for PMML is {_MOST_NUMBERS:,}. "
            "Export fewer outputs, or simplify the model."
        )
    if (depth := max((t.tree.depth for t in tables if isinstance(t, TreeTable)), default=0)) > _MOST_LEVELS:
        raise TooLargeToExport(f"A tree has {depth} levels, and the limit for PMML is {_MOST_LEVELS}. Simplify it.")


def _check_names(names: list[str]) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen or not name:
            raise TablewrightError(
                f"Each input and result of a PMML file needs a name of its own, and {name!r} is not one. "
                "Rename the feature."
            )
        seen.add(name)


def _data_field(feature: Feature) -> Element:
    if not isinstance(feature, TextFeature):
        # Not "" too: JPMML would try it as a double for each input of each row, which doubles the time of a row.
        missing, data_type = ["NaN"], "double"
    elif "" in feature.labels:
        raise TablewrightError(
            f"{feature.name!r} has the empty string as a label, which PMML's evaluators take for missing. "
            "Give that label a name, and fit the model again."
        )
    else:
        missing, data_type = ["", *(alias for alias, label in feature.aliases if label is None)], "string"
    values = (element("Value", value=value, property="missing") for value in missing)
    return element("DataField", *values, name=feature.name, **typed(data_type))

"""`export_onnx`: the graph's inputs and outputs, its metadata, and the file."""

import json
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import onnx
from onnx import helper

from tablewright import __version__
from tablewright.targets.manifest import Manifest, prepared
from tablewright.targets.onnx.finishing import texts_of, unless_refused
from tablewright.targets.onnx.graph import ML_DOMAIN, Graph, Shared, Value, declare, int64
from tablewright.targets.onnx.routes import Routes
from tablewright_runtime.errors import TablewrightError, TooLargeToExport, suggest
from tablewright_runtime.features import UNSEEN_CODE, Feature, TextFeature
from tablewright_runtime.files import PathLike, write_atomically
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import DEFAULT_OUTPUTS, Output, with_refusal
from tablewright_runtime.summary import prediction_meaning

MATRIX_INPUT = "features"
_INPUT_FORMS = ("columns", "matrix")
_OPSETS = {"": 21, ML_DOMAIN: 5}
_IR_VERSION = 10
_MOST_BYTES = 2**30  # of constants; a protobuf message ends at twice that


def export_onnx(
    model: Any,
    path: PathLike,
    inputs: Literal["columns", "matrix"] = "columns",
    *,
    outputs: str | Sequence[str] = DEFAULT_OUTPUTS,
    exposure: str | None = None,
) -> None:
    """Writes the model as ONNX.

    Args:
        model: A model, a fitted estimator of ours, or the path of a model file.
        path: The file to write.
        inputs: With "columns", each feature is an [N] input under its name: doubles with NaN for missing, or strings
            with "" for missing. With "matrix", the one input, "features", is [N, F] as `model.encode` gives it.
        outputs: The results to give: "prediction", "raw", "contributions", "unknowns", and a card's "points", "grade"
            and "reasons".
        exposure: The name of an extra [N] input that multiplies the prediction.
    """
    if inputs not in _INPUT_FORMS:
        raise TablewrightError(f"inputs={inputs!r} is not a form of input. {suggest(str(inputs), _INPUT_FORMS)}")
    model, chosen = prepared(model, outputs, exposure)
    declared = _declare_inputs(model, inputs, exposure)
    _check_names(declared, chosen)
    graph = Graph(Shared(taken=declared))
    if inputs == "matrix":
        encoded = MATRIX_INPUT
    else:
        encoded = graph.concat([graph("Unsqueeze", _encoded(graph, f), int64([0])) for f in model.features])
    needed = with_refusal(chosen)
    results = dict(zip(needed, Routes(model.features, needed, encoded, inputs == "matrix").results(graph), strict=True))
    for output in chosen:
        result = results[output]
        if output.refusal:
            result = unless_refused(graph, output, result, results[output.refusal])
        elif len(needed) > 1 and output.name == "unknowns":
            result = graph("Identity", result)  # other outputs may read the count under its old name
        if output.is_text:
            result = texts_of(graph, output, result)
        elif exposure is not None and output.name == "prediction":
            result = graph("Mul", result, graph.reshape(exposure, -1, 1) if output.shape else exposure)
        graph.rename(result, output.name)
    if graph.shared.constant_bytes > _MOST_BYTES:
        raise TooLargeToExport(
            f"The tables take {graph.shared.constant_bytes:,} bytes in ONNX, and the limit is {_MOST_BYTES:,}. "
            "Export fewer outputs, or simplify the model."
        )
    ends = [declare(output.name, object if output.is_text else np.float64, ["N", *output.shape]) for output in chosen]
    proto = graph.proto("tablewright", list(declared.values()), ends)
    proto.initializer.extend(graph.shared.constants.values())
    manifest = Manifest.of("onnx", model, chosen, exposure, inputs=inputs)
    write_atomically(path, _described(proto, model, chosen, manifest).SerializeToString())


def _declare_inputs(model: Model, inputs: str, exposure: str | None) -> dict[str, onnx.ValueInfoProto]:
    if inputs == "matrix":
        declared = {MATRIX_INPUT: declare(MATRIX_INPUT, np.float64, ["N", len(model.features)])}
    else:
        types = {f.name: object if isinstance(f, TextFeature) else np.float64 for f in model.features}
        declared = {name: declare(name, dtype, ["N"]) for name, dtype in types.items()}
    if exposure is not None:
        # A numeric feature of that name is the exposure too.
        exposure_input = declare(exposure, np.float64, ["N"])
        if declared.setdefault(exposure, exposure_input) != exposure_input:
            raise TablewrightError(f"exposure={exposure!r} names an input that is no column of numbers. Use another.")
    return declared


def _check_names(declared: dict[str, onnx.ValueInfoProto], outputs: Sequence[Output]) -> None:
    remedy = "Rename it. Features need no names with inputs='matrix'."
    for name in declared:
        if not name or "\0" in name:
            raise TablewrightError(f"An ONNX input cannot be named {name!r}. {remedy}")
        if any(output.name == name for output in outputs):
            raise TablewrightError(f"The input {name!r} has the name of an output, which ONNX forbids. {remedy}")


def _encoded(graph: Graph, feature: Feature) -> Value:
    if not isinstance(feature, TextFeature):
        return feature.name
    if "" in feature.labels:
        raise TablewrightError(
            f"{feature.name!r} has the empty string as a label, and an ONNX string input has no other way to say "
            "missing. Export with inputs='matrix'."
        )
    return graph(
        "LabelEncoder",
        feature.name,
        keys_strings=list(feature.codes),
        values_tensor=np.array(list(feature.codes.values())),
        default_tensor=np.array([float(UNSEEN_CODE)]),
    )


def _described(graph: onnx.GraphProto, model: Model, outputs: Sequence[Output], manifest: Manifest) -> onnx.ModelProto:
    proto = helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="tablewright",
        producer_version=__version__,
        doc_string=manifest.line() + "\n",  # stored ahead of the graph, so found even in a damaged file
    )
    listings = {
        "feature_names": model.feature_names,
        "labels": {feature.name: feature.labels for feature in model.features if isinstance(feature, TextFeature)},
        "classes": model.record.classes,
        "output_columns": {output.name: output.columns for output in outputs},
        **{f"{output.name}_base": output.base for output in outputs if output.base},
    }
    facts = {"model_hash": model.hash, "objective": model.record.objective, "link": model.link}
    if meaning := prediction_meaning(model):
        facts["prediction"] = meaning
    helper.set_model_props(proto, facts | {key: json.dumps(listing) for key, listing in listings.items()})
    return proto

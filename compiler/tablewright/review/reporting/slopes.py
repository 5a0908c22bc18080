"""The section on DirectRS."""

import io
from typing import TYPE_CHECKING

import numpy as np

from tablewright.display.drawing import Plot
from tablewright.review.plotting.outlook import Outlook
from tablewright.review.plotting.svg import data_address
from tablewright.review.reporting.page import Block, Charts, Picture, Section, Table, Text, counted, number
from tablewright_runtime.contributions import cell_shares
from tablewright_runtime.features import NumericFeature

if TYPE_CHECKING:
    from tablewright.directrs.estimator import DirectRS


def directrs_section(outlook: Outlook, fitted: "DirectRS | None") -> Section | None:
    model = outlook.model
    if fitted is None and not model.sums.slopes and model.record.step != "DirectRS":
        return None
    n_sloped = len({column for _, column in model.sums.slopes})
    blocks: list[Block] = [
        Text(fitted.summary() if fitted else f"The cells hold slopes on {counted(n_sloped, 'feature')}.")
    ]
    if n_sloped:
        blocks += [
            Text("A slope moves the score within a cell. The curves above include them, read in narrow bands."),
            _slope_table(outlook),
        ]
    if fitted is None:
        blocks.append(
            Text("The analyses of the stretch matrix need the fitted DirectRS, which a model file does not hold.")
        )
    else:
        stretch, pairs = fitted.get_global_stretch_analysis(), fitted.get_off_diagonal_analysis()
        pictures = [
            _picture("Spectrum of the stretch matrix", stretch.plot("eigenvalue_spectrum")),
            _picture("Interaction energy by order", fitted.geometric_interaction_traces().plot("spectrum")),
            _picture("Feature activity", stretch.plot("feature_activity")),
            _picture("Pairs that share paths", pairs.plot("bars")),
        ]
        about = "The stretch matrix S' sums up which features share the paths of the trees, weighted by their gains."
        blocks += [Text(about), Charts(pictures)]
    return Section("directrs", "DirectRS", blocks)


def _slope_table(outlook: Outlook) -> Table:
    model = outlook.model
    slopes = np.zeros((len(model.features), model.sums.n_outputs))
    for table in model.sums.tables:
        if sloped := [(place, channel) for place, channel in enumerate(table.channels) if channel.part == "slope"]:
            means = cell_shares(table, model.features, model.require_reference()) @ table.values
            for place, channel in sloped:
                slopes[channel.column, channel.output] += means[place]
    spans = [f.span[1] - f.span[0] if isinstance(f, NumericFeature) and f.span else 0.0 for f in model.features]
    strongest = np.abs(slopes).argmax(axis=1)
    moves = slopes[np.arange(len(slopes)), strongest] * spans
    rows = [
        [
            model.feature_names[c] + f", for {model.output_labels[strongest[c]]}" * (model.sums.n_outputs > 1),
            number(moves[c] / spans[c]),
            number(moves[c]),
        ]
        for c in np.argsort(-np.abs(moves), kind="stable")[:20]
        if moves[c]
    ]
    return Table(["Steepest slopes", "Mean slope of the raw score", "Over the feature's range"], rows)


def _picture(title: str, figure: Plot) -> Picture:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130, metadata={"Software": None})
    return Picture(title, data_address("image/png", png.getvalue()))

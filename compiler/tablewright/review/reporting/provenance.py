"""The sections on what the model is, what it is known to obey, and whether its exports agree with it."""

import platform
from collections import defaultdict
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import PurePath

from tablewright import __version__
from tablewright.monotone import check_monotone, check_sum
from tablewright.review.reporting.page import (
    NO_FIGURE,
    Block,
    Cell,
    Section,
    Table,
    Text,
    Tone,
    count,
    counted,
    percent,
)
from tablewright.review.reporting.populations import Population
from tablewright.verification import Verification
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.exact_sums import AGREEMENT
from tablewright_runtime.model import Model
from tablewright_runtime.record import FEWEST_ROWS
from tablewright_runtime.summary import unknown_rule_line

_TONES: dict[str, Tone] = {"passed": "good", "proved": "good", "failed": "bad", "broken": "bad"}
_LIBRARIES = ("numpy", "numba", "scipy")


def model_section(model: Model, populations: Sequence[Population]) -> Section:
    record, findings = model.record, []
    facts = [
        ("SHA-256", model.hash),
        ("Made by", record.source),
        ("Objective", f"{record.objective}, {model.link} link"),
    ]
    if len(record.classes) == 2 and model.sums.n_outputs == 1:
        facts.append(("Predicts", f"The class {record.classes[1]!r}, against {record.classes[0]!r}"))
    elif record.classes:
        facts.append(("Classes", ", ".join(map(str, record.classes))))
    elif record.takes_exposure:
        facts.append(("Predicts", "A rate, which an exposure may multiply"))
    if rule := unknown_rule_line(record):
        facts.append(("Unknown inputs", rule))
    if record.parent:
        facts.append(
            ("An approximation of" if record.approximates_parent else "Derived from", ", ".join(record.parents))
        )
    if record.note and not record.approximation:
        facts.append(("What changed", record.note))
    if record.approximation:
        cost = record.note or "It differs from its parent by a lossy step."
        findings.append(("Approximation", Cell(cost, "caution")))
    blocks: list[Block] = [Table([], facts, 2), _tables(model)]
    rows: list[list[str | Cell]] = [
        [
            rows.badge,
            rows.meaning,
            count(rows.figures.get("rows").value),
            percent(rows.figures.get("unknown_share").value),
        ]
        for rows in populations
    ]
    header = ["Set", "What is known of it", "Rows", "With an unknown input"]
    about = Table(header, rows, 2) if rows else Text(f"No set of {FEWEST_ROWS} rows or more was given.")
    blocks.append(Section("rows", "The rows in this report", [about]))
    return Section("model", "The model", blocks, findings=findings)


def settings_section(model: Model) -> Section:
    rows = [(name, "default" if value is None else str(value)) for name, value in model.record.settings.items()]
    libraries = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    rows.append(("Report made with", f"Tablewright {__version__}, Python {platform.python_version()}, {libraries}"))
    return Section("settings", "Settings", [Table([], rows, 2)])


def constraints_section(model: Model) -> Section:
    """A verdict's two rows are left out, since they may name a rare label."""
    verdicts, allowed = check_monotone(model), model.record.allowed_interactions
    blocks: list[Block] = [Text("No monotone constraint is recorded. The shape of each effect is under Importance.")]
    finding = Cell("None recorded", "plain")
    if verdicts:
        rows: list[list[str | Cell]] = [
            [verdict.feature, "never falls" if verdict.direction > 0 else "never rises", _status(verdict.status)]
            for verdict in verdicts
        ]
        method = (
            "Checked for this report on the tables themselves, for every value of the other features. "
            "Missing values and special codes are exempt."
        )
        header = ["As this rises", "The raw score", "Verdict"]
        if model.card and model.card.scale.bad_is_positive:
            method += " The raw score is the log odds of bad, so points move the other way."
        if model.card and (whole := model.card.whole_points):
            sign = -1 if model.card.scale.bad_is_positive else 1
            rounded = [
                check_sum(model.features, whole, model.position(v.feature), sign * v.direction) for v in verdicts
            ]
            header = [*header, "In whole points"]
            rows = [[*row, _status(v.status)] for row, v in zip(rows, rounded, strict=True)]
            verdicts = [after if before.proved else before for before, after in zip(verdicts, rounded, strict=True)]
        blocks = [Text(method), Table(header, rows, len(header))]
        finding = _tally([verdict.status for verdict in verdicts], "proved", "constraint")
    if allowed is not None:
        sets = "; ".join(", ".join(names) for names in allowed if len(names) > 1)
        blocks.append(
            Text(f"Features may interact only within these sets: {sets}." if sets else "No features may interact.")
        )
    return Section("monotonicity", "Monotonicity", blocks, findings=[("Monotonicity", finding)])


def verification_section(model: Model, verifications: Sequence[Verification]) -> Section:
    if not verifications:
        needs = Text("No export was verified for this report. The commands build and report --verify do that.")
        return Section("verification", "Verification", [needs], findings=[("Exports", Cell("Not verified", "plain"))])
    rows: list[list[str | Cell]] = []
    details: list[Block] = []
    for result in verifications:
        if not isinstance(result, Verification):
            raise TablewrightError(f"verifications holds a {type(result).__name__}. Pass the results of tw.verify.")
        name = PurePath(result.artifact).name
        if result.model_hash != model.hash:
            raise TablewrightError(f"{name} was verified against another model. Verify it against this one.")
        counts = (f"{rows:,}" for rows in (result.data_rows, result.generated_rows, result.disagreeing_rows))
        error = NO_FIGURE if result.max_error is None else f"{result.max_error:.1e}"
        rows.append([name, _status(result.status), ", ".join(result.outputs), *counts, error])
        facts = [("Checked", result.checked_at), ("Reached", str(result.coverage))]
        facts.append(("Run with", ", ".join(f"{tool} {number}" for tool, number in result.versions.items())))
        facts += [(f"SHA-256 of {file}", digest) for file, digest in result.file_hashes.items()]
        if result.problem:  # its text may quote a row, a label or a database's address
            facts.append(("Problem", "It gave no results to compare. Run tablewright verify for the cause."))
        details.append(Table([], facts, 2, f"Hashes, coverage and versions of {name}"))
    header = ["File", "Result", "Outputs", "Data rows", "Generated rows", "Disagreeing", "Largest error"]
    method = f"Each file was run and compared with the model. They agree when |a - b| ≤ {AGREEMENT:.0e} (1 + |b|)."
    finding = _tally([result.status for result in verifications], "passed", "file")
    blocks = [Text(method), Table(header, rows, 3), *details]
    return Section("verification", "Verification", blocks, findings=[("Exports", finding)])


def _tables(model: Model) -> Table:
    cells = defaultdict(list)
    for table in sorted(model.tables, key=lambda table: (table.kind, len(table.features))):
        cells["Trees" if table.kind == "tree" else f"Grids of {counted(len(table.features), 'feature')}"].append(
            table.cells
        )
    rows = [[kind, f"{len(sizes):,}", f"{sum(sizes):,}", f"{max(sizes):,}"] for kind, sizes in cells.items()]
    return Table(["Stored as", "Tables", "Cells", "Largest"], rows)


def _status(status: str) -> Cell:
    return Cell(status, _TONES.get(status, "caution"))


def _tally(statuses: list[str], wanted: str, noun: str) -> Cell:
    others = [f"{statuses.count(status):,} {status}" for status in sorted(set(statuses) - {wanted})]
    tone: Tone = "bad" if "bad" in map(_TONES.get, statuses) else "caution" if others else "good"
    return Cell("; ".join([f"{statuses.count(wanted):,} of {counted(len(statuses), noun)} {wanted}", *others]), tone)

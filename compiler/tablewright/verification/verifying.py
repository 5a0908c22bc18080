"""`verify`: chooses the rows, has the target's runner score them, and reports."""

import platform
from dataclasses import replace
from datetime import UTC, datetime
from numbers import Integral
from pkgutil import resolve_name
from typing import Any

import numpy as np

from tablewright import __version__
from tablewright.algebra.derivation import as_model
from tablewright.algebra.probes import RawColumns, decode, probe_columns
from tablewright.algebra.range_bins import with_range_bins
from tablewright.display.progress import progress
from tablewright.targets.answered_rows import with_answered_rows
from tablewright.targets.manifest import Manifest, chosen_outputs
from tablewright.targets.registry import TARGETS
from tablewright.verification.artifacts import Artifact, find_artifact
from tablewright.verification.batches import Job, Rows
from tablewright.verification.cell_probes import cell_probes
from tablewright.verification.comparison import Comparison
from tablewright.verification.outcome import Coverage, NotRun, Verification
from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.files import NoScratchSpace, PathLike
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import with_refusal
from tablewright_runtime.tables import GridTable, Table

_NUMBERS_IN_A_BATCH = 8_000_000
_FEWEST_PROBES = 2_000
_MOST_PROBE_VALUES = 10**8


def verify(
    model: Any,
    artifact_path: PathLike,
    data: Any = None,
    *,
    connection: str | None = None,
    max_probes: int | None = None,
    labels_as_written: Any = None,
) -> Verification:
    """Runs an exported file on generated rows and on `data`, and compares every output.

    Args:
        model: A model, a fitted estimator of ours, or the path of a model file.
        artifact_path: The exported file.
        data: Rows to compare on, beside the generated ones.
        connection: The database, for SQL that needs a server.
        max_probes: The most rows to steer into cells and onto their borders. By default it follows from the target and
            the size of the model.
        labels_as_written: Text columns as they were before `data` was cleaned. The artifact is given those.
    """
    model = as_model(model)
    most_probes = _MOST_PROBE_VALUES // len(model.features)
    if max_probes is not None and not (isinstance(max_probes, Integral) and 0 <= max_probes <= most_probes):
        raise TablewrightError(f"max_probes={max_probes!r} is out of range. Use a whole number, 0 to {most_probes:,}.")
    artifact = find_artifact(artifact_path)
    manifest = artifact.manifest
    result = Verification(
        status="failed",
        artifact=str(artifact.path),
        target=manifest.target,
        outputs=manifest.outputs,
        options={**manifest.options, "exposure": manifest.exposure},
        model_hash=model.hash,
        file_hashes=artifact.file_hashes,
        versions={"tablewright": __version__, "exported_by": manifest.version, "python": platform.python_version()},
        checked_at=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    user_rows = [] if data is None else [Rows("data", model, manifest, data, labels_as_written)]
    ran = _run(model, artifact, user_rows, connection, max_probes, result)
    if manifest.model == model.hash:
        return ran
    # It fails whatever it scores, but where it could be run, its worst row shows how far apart the two models are.
    hashes = f"hash {manifest.model[:12]}, not {model.hash[:12]}"
    problem = f"It was exported from another model ({hashes}). Export this one again."
    return replace(result if ran.problem else ran, status="failed", problem=problem)


def _run(
    model: Model,
    artifact: Artifact,
    user_rows: list[Rows],
    connection: str | None,
    max_probes: int | None,
    result: Verification,
) -> Verification:
    manifest, on_data = artifact.manifest, False
    runner = resolve_name(f"tablewright.verification.{TARGETS[manifest.target].runner}")
    options = {"connection": connection} if manifest.target == "sql" else {}
    try:
        outputs = chosen_outputs(model, manifest.outputs, manifest.exposure, manifest.deep)
        written = with_range_bins(model, outputs)
        batch_rows = max(1, _NUMBERS_IN_A_BATCH // (len(model.features) + sum(o.sums.n_outputs for o in outputs)))
        generated, coverage = _generate(written, manifest, runner, max_probes, batch_rows)
        sources = [Rows("generated", model, manifest, generated), *user_rows]
        comparison = Comparison(model, outputs, manifest.exposure)
        with progress(f"Verifying {artifact.path.name}", sum(map(len, sources))) as advance:
            for batch in (batch for rows in sources for batch in rows.batches(batch_rows)):
                on_data = batch.source == "data"
                job = Job(model, artifact.path, manifest, batch.columns, batch.exposure)
                # Generated rows also go through the artifact's other ways of scoring, such as one row at a time.
                others = [] if on_data else getattr(runner, "other_routes", [])
                comparison.add(batch, [run(job, **options) for run in (runner.run, *others)])
                advance(len(batch.rows))
    except MemoryError:
        return replace(result, status="not run", problem="The memory ran out. Verify it on a machine with more.")
    except (NotRun, NoScratchSpace) as error:
        return replace(result, status="not run", problem=str(error))
    except TablewrightError as error:
        return replace(result, problem=str(error), problem_may_quote_data=on_data)
    return replace(
        result,
        status="failed" if comparison.disagreeing else "passed",
        versions=result.versions | runner.versions(),
        data_rows=comparison.rows["data"],
        generated_rows=comparison.rows["generated"],
        disagreeing_rows=comparison.disagreeing,
        coverage=coverage,
        worst_row=comparison.worst,
    )


def _generate(
    model: Model,
    manifest: Manifest,
    runner: Any,
    max_probes: int | None,
    batch_rows: int,
) -> tuple[RawColumns, Coverage]:
    outputs = with_refusal(model.outputs(manifest.outputs))
    tables = [table for sums in dict.fromkeys(output.sums for output in outputs) for table in sums.tables]
    tables += [table for output in outputs for table in output.deep_trees]
    # A target that fuses tables has cells of its own, each of which could be wrong alone.
    stored = runner.stored_tables(model, outputs) if hasattr(runner, "stored_tables") else []
    partitions = set(map(_partition, tables))
    fused = [table for table in stored if _partition(table) not in partitions]
    if max_probes is None:
        most_rows, look_ups = TARGETS[manifest.target].probe_budget
        max_probes = min(most_rows, batch_rows, max(_FEWEST_PROBES, look_ups // max(1, len(tables))))
    rows, coverage = cell_probes(model.features, tables, fused, max_probes)
    steered = decode(model.features, rows)
    awkward = probe_columns(model.features)
    columns = {name: np.concatenate([awkward[name], steered[name]]) for name in awkward}
    return with_answered_rows(model, columns), coverage


def _partition(table: Table) -> object:
    return table.axes if isinstance(table, GridTable) else table.tree

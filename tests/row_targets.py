"""Runs many exports on one start of an engine, for the targets that score a row at a time."""

from pkgutil import resolve_name

import numpy as np

import tablewright as tw
from tablewright.algebra.probes import decode, probe_columns
from tablewright.targets.answered_rows import with_answered_rows
from tablewright.targets.registry import TARGETS
from tablewright.verification.artifacts import find_artifact
from tablewright.verification.batches import Job, Rows
from tablewright.verification.comparison import Comparison

LANGUAGES = ("py", "js", "java")
ROW_TARGETS = (*LANGUAGES, "pmml")


def runner_of(target):
    return resolve_name(f"tablewright.verification.{TARGETS[target].runner}")


def disagreements(target, cases, folder):
    """`cases` maps a name to (model, rows or None, options). Gives the worst row of each that passes the bound."""
    jobs, batches = [], []
    for number, (model, data, options) in enumerate(cases.values()):
        path = tw.export(model, folder / f"Model{number}.{target}", **options)
        manifest = find_artifact(path).manifest
        if data is None:
            data = with_answered_rows(model, probe_columns(model.checked_features))
        rows = Rows("data", model, manifest, data)
        batches.append(batch := next(rows.batches(len(rows))))
        jobs.append(Job(model, path, manifest, batch.columns, batch.exposure))
    found = {}
    for name, job, batch, results in zip(cases, jobs, batches, runner_of(target).run_together(jobs), strict=True):
        comparison = Comparison(job.model, job.model.outputs(job.manifest.outputs), job.manifest.exposure)
        comparison.add(batch, [results])
        assert comparison.rows["data"] == len(batch.rows) > 0
        if comparison.disagreeing:
            found[name] = str(comparison.worst)
    return found


def with_awkward_rows(model, data, most=60):
    """Some of the data, then some rows on the cuts."""
    given, awkward = decode(model.features, model.encode(data)[:most]), probe_columns(model.features)
    return {name: np.concatenate([given[name], awkward[name][:most]]) for name in given}

"""Training by XGBoost or LightGBM, under our constraints.

The engine sees bin numbers and not raw values. So special codes, the user's cuts and rare labels mean the same
on every engine, and no float32 cast can move a row across a cut.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tablewright.algebra.ensemble import Ensemble, Member
from tablewright.algebra.lowering import lower
from tablewright.algebra.moving import moved_tree
from tablewright.algebra.rebinning import drop_unused_cuts
from tablewright.data.binning import first_ordered
from tablewright.data.constraints import check_trees, lightgbm_parameters, xgboost_parameters
from tablewright.data.objectives import Objective, with_exposure
from tablewright.data.samples import Sample
from tablewright.display.progress import progress
from tablewright.train.job import Fitted, Job
from tablewright.train.settings import Settings
from tablewright.train.stopping import stopped_early
from tablewright_runtime.arrays import Floats
from tablewright_runtime.errors import TablewrightError

ROUNDS, ROUNDS_UNCHECKED, PATIENCE, RATE = 1000, 100, 50, 0.1
ENGINE_OBJECTIVES = {  # XGBoost's name and LightGBM's
    "squared_error": ("reg:squarederror", "regression"),
    "logistic": ("binary:logistic", "binary"),
    "softmax": ("multi:softprob", "multiclass"),
    "poisson": ("count:poisson", "poisson"),
    "gamma": ("reg:gamma", "gamma"),
    "tweedie": ("reg:tweedie", "tweedie"),
}
_ROUND_NAMES = ("n_estimators", "num_boost_round", "num_iterations", "num_rounds", "num_round", "num_trees")
_IN_TARGET_UNITS = frozenset({"gamma", "min_split_loss", "alpha", "reg_alpha", "max_delta_step"})  # XGBoost's
# Settings that would change what a constraint or the data means, each with the parameter to use.
_RESERVED = {
    "objective": "objective",
    "max_depth": "max_depth",
    "interaction_constraints": "interaction_constraints",
    "monotone_constraints": "monotone_constraints",
    "monotone_constraint": "monotone_constraints",
    "tweedie_variance_power": "tweedie_power",
    "categorical_feature": "categorical_features",
    "sigmoid": "objective",
    "reg_sqrt": "objective",
    "missing": "special_values",
    "zero_as_missing": "special_values",
}


@dataclass(frozen=True, eq=False)
class _EngineColumn:
    owner: int  # the feature
    values: Floats  # what the engine sees for each of the feature's bins
    categorical: bool


@dataclass(frozen=True, eq=False)
class _Run:
    job: Job
    columns: list[_EngineColumn]
    parameters: dict[str, Any]  # the user's
    rounds: int
    patience: int
    samples: list[Sample]  # the rows to train on, then any to stop on
    intercept: Floats
    advance: Callable[[int], None]

    @property
    def owners(self) -> list[int]:
        return [column.owner for column in self.columns]

    def matrix(self, sample: Sample) -> NDArray[np.float32]:
        matrix = np.empty((len(sample), len(self.columns)), np.float32)
        for position, column in enumerate(self.columns):
            matrix[:, position] = column.values[self.job.features[column.owner].bin(sample.rows[:, column.owner])]
        return matrix

    def offsets(self, sample: Sample) -> Floats:
        offsets = with_exposure(np.tile(self.intercept, (len(sample), 1)), sample.exposure)
        return offsets[:, 0] if len(self.intercept) == 1 else offsets


def fit_outside(job: Job) -> Fitted:
    from tablewright.importers import read_ensemble

    settings, parameters = job.settings, dict(job.settings.engine_params)
    try:
        library = import_module(settings.engine)
    except ImportError:
        raise TablewrightError(
            f"engine={settings.engine!r} needs that library. Install it: pip install 'tablewright[{settings.engine}]'"
        ) from None
    refuse_reserved(parameters)
    if job.objective.link == "log" and not job.sample.y.any():
        raise TablewrightError("The target y is 0 in every row, so there is no rate to learn. Check the target column.")
    given_rounds = [parameters.pop(name) for name in _ROUND_NAMES if name in parameters]
    stops = job.holds_out or (job.validation is not None and settings.early_stopping)
    rounds = [*given_rounds, settings.n_estimators or (ROUNDS if stops else ROUNDS_UNCHECKED)][0]
    patience = parameters.pop("early_stopping_rounds", None) or PATIENCE
    columns = _engine_columns(job, takes_categories=parameters.get("tree_method") != "exact")
    intercept = job.objective.best_constant(job.sample.y, job.sample.weights, job.sample.exposure)
    origin, unit = target_scale(job.objective, settings, float(intercept[0]), float(job.sample.y.std()))

    def trees(samples: list[Sample], most_rounds: int) -> tuple[Member, ...]:
        scaled = [replace(sample, y=(sample.y - origin) / unit) for sample in samples]
        with progress(f"Training with {settings.engine}", most_rounds) as advance:
            run = _Run(job, columns, parameters, most_rounds, patience, scaled, intercept - origin, advance)
            booster = _train_xgboost(library, run) if settings.engine == "xgboost" else _train_lightgbm(library, run)
        imported = read_ensemble(booster, trained_with="offset" if job.objective.link == "log" else None)
        return in_target_units(_on_our_bins(imported, columns), unit)

    members = stopped_early(job, trees, rounds)
    record = job.record.replace(source=f"{settings.engine} {library.__version__}")
    ensemble = Ensemble(job.features, intercept, members, job.objective.link, record, job.reference)
    check_trees(ensemble, job.constraints)
    model = drop_unused_cuts(lower(ensemble, settings.max_table_cells, settings.max_interaction_order))
    return Fitted(model, ensemble, len(members) // len(intercept))


def refuse_reserved(engine_params: Mapping[str, Any]) -> None:
    for name in sorted(_RESERVED.keys() & engine_params.keys()):
        raise TablewrightError(f"engine_params may not set {name!r}. Use the estimator's own {_RESERVED[name]}.")


def target_scale(objective: Objective, settings: Settings, mean: float, spread: float) -> tuple[float, float]:
    """The origin and unit in which the engine sees the target.

    Both engines hold it in float32, where a large mean hides the differences, and XGBoost takes no gain below 1e-6.
    """
    if objective.link != "identity":
        return 0.0, 1.0
    magnifies = settings.engine == "xgboost" and not _IN_TARGET_UNITS & settings.engine_params.keys()
    return mean, 2.0 ** round(np.log2(spread)) if magnifies and 0 < spread < 1 else 1.0


def in_target_units(members: Sequence[Member], unit: float) -> tuple[Member, ...]:
    def scaled(member: Member) -> Member:
        gains = None if member.gains is None else member.gains * unit**2
        return replace(member, table=replace(member.table, values=member.table.values * unit), gains=gains)

    return tuple(map(scaled, members))


def _engine_columns(job: Job, takes_categories: bool) -> list[_EngineColumn]:
    """A feature's first column has its intervals. Its special codes are missing there, and have a column each."""
    columns = []
    for owner, feature in enumerate(job.features):
        bins, first = np.arange(feature.n_bins, dtype=np.float64), first_ordered(feature)
        if first < feature.n_bins:
            columns.append(_EngineColumn(owner, np.where(bins < first, np.nan, bins), False))
            columns += [_EngineColumn(owner, 1.0 * (bins == special), False) for special in range(1, first)]
        elif takes_categories:
            # Labels with no rows are missing to the engine, which may know no more categories than it was trained on.
            seen = job.reference[owner] > 0
            columns.append(_EngineColumn(owner, np.where(seen, np.cumsum(seen) - 1.0, np.nan), True))
        else:
            columns.append(_EngineColumn(owner, _ranks_by_target(job, owner), False))
    return columns


def _ranks_by_target(job: Job, column: int) -> Floats:
    """Labels as numbers, for a method that has no categorical splits."""
    sample, feature = job.sample, job.features[column]
    bins = feature.bin(sample.rows[:, column])
    mean = (sample.weights @ sample.y) / sample.amounts.sum()
    excess = np.bincount(bins, sample.weights * sample.y - mean * sample.amounts, feature.n_bins)
    keys = excess / (np.bincount(bins, sample.amounts, feature.n_bins) + 10 * sample.amounts.mean())
    return np.asarray(keys.argsort(kind="stable").argsort(), np.float64)


def _shared_parameters(run: _Run, engine: int) -> dict[str, Any]:
    job = run.job
    parameters: dict[str, Any] = {"objective": ENGINE_OBJECTIVES[job.objective.name][engine], "verbosity": -engine}
    if not {"eta", "shrinkage_rate"} & run.parameters.keys():
        parameters["learning_rate"] = job.settings.learning_rate or RATE
    if "random_state" not in run.parameters:
        parameters["seed"] = job.settings.seed % 2**31
    if not {"nthread", "num_threads"} & run.parameters.keys():
        parameters["n_jobs"] = job.settings.threads
    if job.objective.name == "softmax":
        parameters["num_class"] = len(run.intercept)
    if job.objective.name == "tweedie":
        parameters["tweedie_variance_power"] = job.objective.tweedie_power
    # Twice what the bins need, so that the engine's own binning keeps every one apart.
    return parameters | run.parameters | {"max_bin": 2 * max(len(column.values) for column in run.columns)}


def _train_xgboost(xgboost: Any, run: _Run) -> Any:
    class Progress(xgboost.callback.TrainingCallback):  # type: ignore[misc]
        def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
            run.advance(1)
            return False

    kinds = ["c" if column.categorical else "q" for column in run.columns]
    train, *held = (
        xgboost.DMatrix(
            run.matrix(sample),
            sample.y,
            weight=sample.weights / sample.weights.mean(),
            base_margin=run.offsets(sample),
            feature_types=kinds,
            enable_categorical=True,
            nthread=run.job.settings.threads,
        )
        for sample in run.samples
    )
    parameters = _shared_parameters(run, 0) | xgboost_parameters(run.job.constraints, run.owners)
    stop = [xgboost.callback.EarlyStopping(rounds=run.patience, save_best=True)] if held else []
    evals = [(rows, "held_out") for rows in held]
    try:
        return xgboost.train(
            parameters, train, run.rounds, evals=evals, verbose_eval=False, callbacks=[Progress(), *stop]
        )
    except xgboost.core.XGBoostError as error:
        raise _refused("XGBoost", error, run.parameters) from None


def _train_lightgbm(lightgbm: Any, run: _Run) -> Any:
    def dataset(sample: Sample, reference: Any = None) -> Any:
        return lightgbm.Dataset(
            run.matrix(sample),
            sample.y,
            reference=reference,
            weight=sample.weights / sample.weights.mean(),
            init_score=run.offsets(sample),
            categorical_feature=[position for position, column in enumerate(run.columns) if column.categorical],
        )

    constraining = lightgbm_parameters(run.job.constraints, run.owners)
    defaults = {
        "num_leaves": 2 ** constraining["max_depth"],
        "min_data_in_bin": 1,
        "deterministic": True,
        "force_col_wise": True,
    }
    if not any(name.startswith(("min_data", "min_child_samples", "min_samples")) for name in run.parameters):
        defaults["min_data_in_leaf"] = min(20, 1 + len(run.job.sample) // 10)  # the usual 20 leave few rows no split
    train = dataset(run.samples[0])
    held = [dataset(sample, train) for sample in run.samples[1:]]
    callbacks = [lambda _: run.advance(1), *([lightgbm.early_stopping(run.patience, verbose=False)] if held else [])]
    try:
        return lightgbm.train(
            defaults | _shared_parameters(run, 1) | constraining, train, run.rounds, held, callbacks=callbacks
        )
    except lightgbm.basic.LightGBMError as error:
        raise _refused("LightGBM", error, run.parameters) from None


def _refused(engine: str, error: Exception, parameters: Mapping[str, Any]) -> TablewrightError:
    remedy = "Check engine_params." if parameters else "Try engine='native'."
    return TablewrightError(f"{engine} refused to train: {str(error).splitlines()[0].rstrip('. ')}. {remedy}")


def _on_our_bins(imported: Ensemble, columns: Sequence[_EngineColumn]) -> tuple[Member, ...]:
    their_bins = {place: imported.features[place].bin(column.values) for place, column in enumerate(columns)}
    owners = {place: column.owner for place, column in enumerate(columns)}
    return tuple(replace(member, table=moved_tree(member.table, owners, their_bins)) for member in imported.members)

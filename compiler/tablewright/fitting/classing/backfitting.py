"""Smooth effects, each fitted in turn to what the others leave (local scoring), and the choice among them."""

from collections.abc import Sequence

import numpy as np

from tablewright.fitting.cells import Cells, subtract, totals_by_cell
from tablewright.fitting.likelihood import Likelihood
from tablewright_runtime.arrays import Floats

# Short steps at first, so that correlated features share an effect and the first does not take it all.
_FIRST_STEPS = (0.3, 0.5, 0.8, 1.0)
_LARGEST_STEP = 2.0
# Where a feature's own evidence is faint, what it shows alone counts too, which steadies the choice on few rows.
_FAINT, _WEIGHT_ALONE = 5.0, 0.6
_TWINS = 0.97  # the correlation of two effects, as of a density and the area code that is cut from it
_SLOW_ELIMINATION = 32  # features past this many too many go at once, which saves a fifth of the time on 500
_MANY_IDLE = (6, 14)  # features with evidence against them, from as many as real sets have to clearly more
_BAR = 4.5  # the evidence that a feature needs where half of them are noise: about one noise column in 2,000 has it
CREDIBLE = 3.0  # the evidence past the bar at which an effect counts in full
# A faint feature may be noise. That risk is worth taking only where many are faint and the rest have little evidence.
_EVIDENCE_PER_FAINT, _LEAST_BARS = (8.0, 30.0), (0.0, 1.5)  # at 2.5, effects of four standard errors go too


class Smoother:
    """An effect on the cells of one or two features."""

    def __init__(self, cells: Cells, n_cells: int, columns: tuple[int, ...]) -> None:
        self.cells, self.columns = cells, columns
        self.values = np.zeros(n_cells)  # in the sum
        self.evidence = -np.inf  # the log of a Bayes factor, when last smoothed
        self.credence = 1.0  # from 0 at the bar for entering, so that a table which comes or goes moves scores little

    @property
    def prior_scale(self) -> float:
        """Of the variance. For an effect of about three standard errors, this scales the values by the credence."""
        return max(self.credence, 0.01) ** 3

    def smooth(self, residuals: Floats, hessians: Floats) -> Floats:
        """The effects, given the totals in each cell of what all other effects leave."""
        raise NotImplementedError


Rivals = Sequence[tuple[Smoother, Smoother]]  # pairs whose effects may not pull against each other


class Backfitting:
    def __init__(self, likelihood: Likelihood) -> None:
        self._likelihood = likelihood
        self.raw = np.full(len(likelihood.y), likelihood.best_constant())
        self._largest_step = np.inf if likelihood.objective.link == "identity" else _LARGEST_STEP
        self._renew()

    def totals(self, cells: Cells, n_cells: int) -> tuple[Floats, Floats]:
        """Of the residuals and the hessians. An empty cell has a trace of weight, so that one may divide by it."""
        hessians = totals_by_cell(cells, self._hessians, n_cells)
        return totals_by_cell(cells, self._residuals, n_cells), hessians + 1e-9 * hessians.mean()

    def look_at(self, effect: Smoother) -> Floats:
        """Smooths the effect, and returns the step to it."""
        residuals, hessians = self.totals(effect.cells, len(effect.values))
        step = effect.smooth(residuals + hessians * effect.values, hessians) - effect.values
        return np.asarray(step - step @ hessians / hessians.sum())

    def sweep(self, effects: Sequence[Smoother], rate: float = 1.0) -> None:
        for effect in effects:
            self._move(effect, np.clip(rate * self.look_at(effect), -self._largest_step, self._largest_step))
        self._renew()

    def select(
        self, effects: Sequence[Smoother], max_features: int, wanted: Sequence[Smoother], rivals: Rivals
    ) -> list[Smoother]:
        """Backward elimination. The `wanted` effects need no evidence, and are the last to go.

        Faint ones come last, with no credence. They belong in the model only beside a two-way table of their feature.
        """
        alone = {}
        for effect in effects:
            self.look_at(effect)
            alone[effect] = effect.evidence
        effects = [effect for effect in effects if np.isfinite(alone[effect]) or effect in wanted]

        def evidence(effect: Smoother) -> float:
            if effect in wanted or effect.evidence == -np.inf:
                return np.inf if effect in wanted else -np.inf
            return effect.evidence + _WEIGHT_ALONE * (min(alone[effect], _FAINT) - min(effect.evidence, _FAINT))

        def drop(effect: Smoother) -> None:
            chosen.remove(effect)
            self._move(effect, -effect.values)
            self._renew()
            self.sweep(chosen)

        chosen = sorted(effects, key=lambda effect: -alone[effect])
        for rate in _FIRST_STEPS:
            self.sweep(chosen, rate)
        for twin in _twins(sorted(chosen, key=lambda effect: (effect not in wanted, -alone[effect])), wanted):
            drop(twin)
        faint: list[Smoother] = []
        while chosen:
            chosen.sort(key=evidence, reverse=True)
            if opposed := _opposed([effect for effect in chosen if evidence(effect) > CREDIBLE], rivals, wanted):
                drop(opposed)
                continue
            among = np.array([evidence(effect) for effect in effects if effect not in wanted])
            bar = max(usual_bar := _bar(among), _least_bar(among))
            has_room = np.cumsum([len(effect.columns) for effect in chosen]) <= max_features
            if not (n_too_many := len(chosen) - int((has_room & [evidence(e) >= bar for e in chosen]).sum())):
                break
            # A quarter at a time: an effect grows when one that stood in for it has gone.
            for _ in range(max(-(-n_too_many // 4), n_too_many - _SLOW_ELIMINATION)):
                dropped = chosen.pop()
                self._move(dropped, -dropped.values)
                if has_room[len(chosen)] and evidence(dropped) >= usual_bar:
                    faint.insert(0, dropped)
            self._renew()
            self.sweep(chosen)
        for effect in (*chosen, *faint):
            effect.credence = _credence(evidence(effect), bar) if effect in chosen else 0.0
        return [*chosen, *faint]

    def _move(self, effect: Smoother, step: Floats) -> None:
        subtract(effect.cells, step, self._hessians, self._residuals)
        self.raw += step[effect.cells]
        effect.values = effect.values + step

    def _renew(self) -> None:
        self._residuals, self._hessians = self._likelihood.derivatives(self.raw)
        shift = np.clip(self._residuals.sum() / self._hessians.sum(), -self._largest_step, self._largest_step)
        self.raw += shift
        self._residuals -= shift * self._hessians


def _twins(effects: Sequence[Smoother], wanted: Sequence[Smoother]) -> list[Smoother]:
    """Those that only repeat an earlier one. Each would hold a part of one effect, and so both would seem needed."""
    by_row = {effect: effect.values[effect.cells[:: 1 + len(effect.cells) // 50_000]] for effect in effects}
    if len(strong := [effect for effect in effects if effect.evidence > 0 and np.ptp(by_row[effect])]) < 2:
        return []
    is_alike = np.tril(np.corrcoef([by_row[effect] for effect in strong]) > _TWINS, -1)
    return [effect for effect, row in zip(strong, is_alike, strict=True) if row.any() and effect not in wanted]


def _opposed(by_evidence: Sequence[Smoother], rivals: Rivals, wanted: Sequence[Smoother]) -> Smoother | None:
    """The weaker of two rivals whose effects partly cancel, so that one of them has the wrong sign."""
    for pair in (pair for pair in rivals if set(pair) <= set(by_evidence)):
        weaker = max(pair, key=by_evidence.index)
        if weaker not in wanted and np.cov([effect.values[effect.cells] for effect in pair])[0, 1] < 0:
            return weaker
    return None


def _bar(evidence: Floats) -> float:
    """The evidence that a feature needs. It rises with the share of features that are noise (empirical Bayes)."""
    shares = np.linspace(0.025, 0.975, 20)
    log_chances = np.logaddexp(np.log(shares)[:, None] + evidence, np.log1p(-shares)[:, None]).sum(axis=1)
    real = np.average(shares, weights=np.exp(log_chances - log_chances.max()))
    # Noise has only faint evidence against it, so that share is too low. Many idle features call for Bonferroni's bar.
    n_idle = int((evidence[np.isfinite(evidence)] < 0).sum())
    of_many = np.interp(n_idle, _MANY_IDLE, (0.0, 1.0)) * (3 + np.log(max(n_idle, 1)))
    return max(_BAR + 3 * float(np.log((1 - real) / real)), float(of_many))


def _least_bar(evidence: Floats) -> float:
    n_faint = int((evidence[np.isfinite(evidence)] < _FAINT).sum())
    return float(np.interp(evidence[evidence > 0].sum() / max(n_faint, 1), _EVIDENCE_PER_FAINT, _LEAST_BARS))


def _credence(evidence: float, bar: float) -> float:
    return float(np.clip((evidence - bar) / min(bar, CREDIBLE), 0.0, 1.0)) if bar else 1.0

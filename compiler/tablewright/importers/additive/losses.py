"""The links and losses of generalised linear models, by our names."""

from typing import cast

from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.links import Link
from tablewright_runtime.record import Record


def link_named(name: str, library: str) -> Link:
    if name.lower() not in ("identity", "log", "logit"):
        raise TablewrightError(
            f"The {name} link of this {library} model cannot be compiled. Fit it with a log, logit or identity link."
        )
    return cast(Link, name.lower())


def tweedie_record(power: float, source: str) -> Record:
    if 1 < power < 2:
        return Record(objective="tweedie", tweedie_power=float(power), source=source)
    names: dict[float, str] = {0: "squared_error", 1: "poisson", 2: "gamma"}
    return Record(objective=names.get(power, f"tweedie of power {power:g}"), source=source)

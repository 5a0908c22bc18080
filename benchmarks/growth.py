"""Each job on a card, in Python and as a command: its time, and how that grows with rows, features and months.

`python -m benchmarks.growth [JOB ...]` times only those jobs, and only in Python.
"""

import shlex
import sys
import time
import timeit
import warnings
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import tablewright as tw
from benchmarks.command_line import command_cost
from benchmarks.harness import Result, at_most

USUAL = {"rows": 10_000, "features": 10, "months": 12}
FEW_ROWS = 1000
RULES = tw.Rules.of("scorecard", max_features=None)


@dataclass(frozen=True)
class Book:
    X: pd.DataFrame
    y: np.ndarray
    dated: pd.DataFrame
    parent: tw.Model
    fitted: tw.Model

    @property
    def card(self) -> tw.Model:
        return self.fitted.with_card(self.fitted.card)  # a copy, which has planned nothing yet


@dataclass(frozen=True)
class Job:
    call: Callable[[Book], object]
    command: str
    grows_with: tuple[str, ...] = ("rows", "features")
    on_page: bool = True


def _export(name: str, /, **options: str) -> Job:
    flags = "".join(f" --{option} {value}" for option, value in options.items())
    return Job(
        lambda book: tw.export(book.card, name, outputs=["points", "reasons"], **options),
        f"export card.json -o {name} --outputs points,reasons{flags}",
        ("features",),
        on_page=name in ("card.pmml", "card.sql"),
    )


_DATA, _RULES = "book.csv --target bad --drop applied", "--rules scorecard --max-features none"
_ON_DATA, _BY_MONTH = "card.json --data book.csv --target bad", ("rows", "features", "months")
JOBS = {
    "screen": Job(lambda b: tw.screen(b.X, b.y), f"screen {_DATA}"),
    "fit a card": Job(
        lambda b: tw.TableClassifier(rules=RULES, n_jobs=1).fit(b.X, b.y), f"fit {_DATA} {_RULES} -j 1 -o new.json"
    ),
    "fit a tariff": Job(
        lambda b: tw.TableRegressor("poisson", rules="tariff", n_jobs=1).fit(b.X, b.y),
        f"fit {_DATA} --objective poisson --rules tariff -j 1 -o new.json",
    ),
    "simplify to a card": Job(
        lambda b: tw.simplify(b.parent, b.X, rules=RULES, target=b.y),
        f"simplify parent.json --data book.csv --target bad {_RULES} -o new.json",
    ),
    "compare": Job(
        lambda b: tw.compare_sizes(tw.TableClassifier(rules="scorecard", n_jobs=1), b.X, b.y, cv=2),
        f"compare {_DATA} --rules scorecard --cv 2 -j 1",
    ),
    "bands": Job(lambda b: tw.bands(b.card, b.X, target=b.y), f"bands {_ON_DATA}"),
    "refit": Job(lambda b: tw.refit(b.card, b.X, b.y), "refit card.json book.csv --target bad -o new.json"),
    "calibrate": Job(
        lambda b: tw.calibrate(b.card, b.X, mean=0.1),
        "calibrate card.json book.csv --mean 0.1 -o new.json",
        on_page=False,
    ),
    "combine": Job(
        lambda b: tw.combine([b.card, b.parent]),
        "combine card.json parent.json -o new.json",
        ("features",),
        on_page=False,
    ),
    "fix": Job(lambda b: tw.fix(b.card, {"x1": 0.5}), "fix card.json x1=0.5 -o new.json", ("features",), on_page=False),
    "import tables": Job(
        lambda b: tw.import_tables("tables", data=b.X),
        "import-tables tables --data book.csv -o new.json",
        on_page=False,
    ),
    "evaluate by month": Job(
        lambda b: tw.evaluate(b.card, b.dated, b.y, by="applied"),
        "evaluate card.json book.csv --target bad --by applied",
        _BY_MONTH,
    ),
    "report by month": Job(
        lambda b: tw.report(b.card, "report.html", b.dated, b.y, by="applied"),
        f"report {_ON_DATA} --by applied -o report.html",
        _BY_MONTH,
    ),
    "export a workbook": Job(
        lambda b: tw.export_workbook(b.card, "new.xlsx", data=b.X, target=b.y),
        f"workbook export {_ON_DATA} -o new.xlsx",
    ),
    "import a workbook": Job(
        lambda b: tw.import_workbook("card.xlsx"), "workbook import card.xlsx -o new.json", ("features",), on_page=False
    ),
    "export Python": _export("card.py"),
    "export JavaScript": _export("card.js"),
    "export Java": _export("Card.java"),
    "export PMML": _export("card.pmml"),
    "export plain SQL": _export("card.sql", style="plain"),
    "export a function": _export("function.sql", dialect="postgres", form="function", name="card"),
}


def written_book(rows: int, features: int, months: int) -> Book:
    """Synthetic: every feature matters, and a fifth are text. Writes the files that the jobs read."""
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(rows, features))
    y = (np.tanh(numbers) @ rng.uniform(0.4, 0.6, features) + rng.logistic(size=rows) > 1.5).astype(int)
    X = pd.DataFrame(numbers.round(3)).add_prefix("x")
    for name in X.columns[::5]:
        X[name] = pd.qcut(X[name], 6, labels=list("uvwxyz")).astype(str)
    firsts = pd.date_range("2015-01-01", periods=months, freq="MS").strftime("%Y-%m-%d")
    dated = X.assign(applied=rng.choice(firsts, rows))
    card = tw.scorecard(tw.TableClassifier(rules=RULES, n_jobs=1).fit(X, y), X, integer=True, cutoff=520)
    parent = tw.TableClassifier(engine="xgboost", n_estimators=10 * features, max_interaction_order=2, n_jobs=1)
    book = Book(X, y, dated, parent.fit(X[:5000], y[:5000]).model_, card)
    card.save("card.json")
    book.parent.save("parent.json")
    dated.assign(bad=y).to_csv("book.csv", index=False)
    tw.export_workbook(card, "card.xlsx")
    tw.export_csv(card, "tables")
    return book


def in_python(job: Job, book: Book) -> float:
    """A quick call is repeated, since the first may import libraries and load kernels."""
    timer = timeit.Timer(lambda: job.call(book), timer=time.process_time)
    first = timer.timeit(1)
    return first if first > 1.5 else min(first, timer.timeit(1))


def as_command(job: Job, book: Book) -> float:
    return command_cost("-m", "tablewright", *shlex.split(job.command)).seconds


def timed(jobs: dict[str, Job], *clocks: Callable[[Job, Book], float], **sizes: int) -> list[dict[str, float]]:
    """By each clock, the seconds of each job."""
    with TemporaryDirectory() as folder, chdir(folder), warnings.catch_warnings(action="ignore"):
        book = written_book(**USUAL | sizes)
        return [{name: clock(job, book) for name, job in jobs.items()} for clock in clocks]


def measure(data: Path | None, jobs: dict[str, Job] = JOBS) -> list[Result]:
    commands = (as_command,) if data else ()
    _, *on_few = timed(jobs, in_python, *commands, rows=FEW_ROWS)
    [usual] = timed(jobs, in_python)
    columns = [{name: f"{seconds:.2f}" for name, seconds in usual.items()}]
    on_many = []
    for grown, size in USUAL.items():
        growing = {name: job for name, job in jobs.items() if grown in job.grows_with}
        large, *by_command = timed(growing, in_python, *(commands if grown == "rows" else ()), **{grown: 10 * size})
        columns.append({name: f"{large[name] / usual[name]:.1f}x" for name in growing})
        on_many += by_command
        for name in growing:
            at_most(f"Growth of {name} with ten times the {grown}", large[name] / usual[name], 12)
    columns += [{name: f"{seconds:.1f}" for name, seconds in column.items()} for column in (*on_few, *on_many)]
    header = ["Job", "Seconds", *(f"10x the {grown}" for grown in USUAL)]
    header += [f"Command, {n_rows:,} rows" for n_rows in (FEW_ROWS, 10 * USUAL["rows"]) if commands]
    rows = {name: [name, *(column.get(name, "") for column in columns)] for name in jobs}
    method = (
        f"CPU seconds in Python on {USUAL['rows']:,} synthetic rows of {USUAL['features']} features in "
        f"{USUAL['months']} months, then how they grow. The card has a table for every feature. A command's seconds "
        "include starting Python and reading a CSV file. `compare` has two folds."
    )
    shown, others = ([rows[name] for name, job in jobs.items() if job.on_page == on] for on in (True, False))
    return [
        Result("Everyday jobs", method, header, shown),
        Result("Other jobs", "Likewise.", header, others, on_page=False),
    ]


if __name__ == "__main__":
    print(
        *(result.markdown() for result in measure(None, {name: JOBS[name] for name in sys.argv[1:] or JOBS})), sep="\n"
    )

"""Calls into the libraries themselves.

Their loaders can crash or hang on a damaged file, so a file is only ever opened by them in a child process,
which runs this module as a script. It therefore imports nothing of ours at the top.
"""

import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

Scores: TypeAlias = tuple[Any, Any]  # raw scores, and predictions for the first LINK_ROWS rows
LINK_ROWS = 100

_OPTIONAL_MODULES = ("sklearn", "pyarrow", "matplotlib", "plotly", "ipywidgets", "graphviz")
_PATIENCE_SECONDS = 60
_SECONDS_PER_BYTE = 2e-6


def xgboost_scores(booster: Any, matrix: Any, rounds: int, missing: float, offset_width: int) -> Scores:
    """`offset_width` is the number of outputs if a zero offset replaces the intercept, else 0."""
    with np.errstate(over="ignore"):
        narrow = matrix.astype(np.float32)

    def predict(rows: Any, kind: str) -> Any:
        return booster.inplace_predict(
            rows,
            iteration_range=(0, rounds),
            predict_type=kind,
            missing=missing,
            validate_features=False,
            base_margin=np.zeros((len(rows), offset_width), np.float32) if offset_width else None,
        )

    return predict(narrow, "margin"), predict(narrow[:LINK_ROWS], "value")


def lightgbm_scores(booster: Any, matrix: Any) -> Scores:
    return booster.predict(matrix, raw_score=True, num_threads=1), booster.predict(matrix[:LINK_ROWS], num_threads=1)


def catboost_scores(model: Any, matrix: Any, labels: dict[str, list[str]], classifies: bool) -> Scores:
    """`labels` has the text of each code, by column number. Other codes stand for a label that none of them is."""
    import catboost

    table = matrix.astype(object)
    for column, known in labels.items():
        codes = np.nan_to_num(matrix[:, int(column)], nan=-1).astype(int)
        table[:, int(column)] = np.array([*known, max(known, key=len, default="") + "?"], object)[codes]
    predict = partial(catboost.CatBoost.predict, model, thread_count=1)  # a ranker's own takes no prediction_type
    raw = predict(table, "RawFormulaVal")
    if classifies:
        shares = predict(table[:LINK_ROWS], "Probability")
        return raw, shares if raw.size > len(raw) else shares[:, -1]
    # Only a regressor applies its loss's link unasked.
    is_regressor = isinstance(model, catboost.CatBoostRegressor)
    return raw, model.predict(table[:LINK_ROWS], thread_count=1) if is_regressor else ()


def catboost_export(model: Any, pool: Any = None) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder, "model.json")), format="json", pool=pool)
        return path.read_bytes()


def catboost_hashes(texts: list[str]) -> dict[str, int]:
    """The library tells the hashes of a pool's labels only when it saves a model, so a trivial one is trained."""
    import catboost

    options = {"iterations": 1, "depth": 1, "thread_count": 1, "allow_writing_files": False, "silent": True}
    model = catboost.CatBoost(options).fit([["a"], ["b"]], [0, 1], cat_features=[0])
    pool = catboost.Pool(np.array(texts, object)[:, None], cat_features=[0], thread_count=1)
    entries = json.loads(catboost_export(model, pool))["features_info"]["cat_features_hash"]
    return {entry["value"]: entry["hash"] for entry in entries}


def in_child(job: str, content: bytes, matrix: Any = None, **arguments: Any) -> Any:
    """Runs one of the jobs of `_serve` on a model file's content."""
    from tablewright_runtime.validation import Inconsistent

    library = job.split("_")[0]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model").write_bytes(content)
        (folder / "arguments").write_text(json.dumps(arguments))
        np.save(folder / "matrix.npy", np.empty(0) if matrix is None else matrix)
        patience = _PATIENCE_SECONDS + _SECONDS_PER_BYTE * len(content)
        try:
            command = [sys.executable, "-P", __file__, job, name]
            ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=patience)
        except subprocess.TimeoutExpired:
            raise Inconsistent(f"{library} hangs on it") from None
        if ended.returncode:
            complaint = folder / "complaint"
            raise Inconsistent(
                f"{library} " + (complaint.read_text("utf-8") if complaint.exists() else "crashes on it")
            )
        if matrix is None:
            return (folder / "result").read_bytes()
        return np.load(folder / "raw.npy"), np.load(folder / "predictions.npy")


def _serve(job: str, folder: Path) -> None:
    path, matrix = folder / "model", np.load(folder / "matrix.npy")
    arguments = json.loads((folder / "arguments").read_text())
    # The libraries load these if they can, which takes longer than the job. Only CatBoost needs pandas.
    for module in (*_OPTIONAL_MODULES, *(() if job.startswith("catboost") else ("pandas", "polars"))):
        sys.modules[module] = None  # type: ignore[assignment]
    if job == "xgboost_scores":
        import xgboost

        oldest, too_new = arguments.pop("readers")
        result: Scores = np.full(len(matrix), np.nan), ()
        if oldest <= [int(part) for part in xgboost.__version__.split(".")[:2]] < too_new:
            booster = xgboost.Booster({"nthread": 1}, model_file=bytearray(path.read_bytes()))
            result = xgboost_scores(booster, matrix, **arguments)
    elif job == "lightgbm_scores":
        import lightgbm

        result = lightgbm_scores(lightgbm.Booster(model_str=path.read_text("utf-8")), matrix)
    else:
        import catboost

        kind = catboost.CatBoost if arguments.get("classifies", True) else catboost.CatBoostRegressor
        model = kind().load_model(str(path), format=arguments.pop("format"))
        if job == "catboost_export":
            (folder / "result").write_bytes(catboost_export(model))
            return
        result = catboost_scores(model, matrix, **arguments)
    np.save(folder / "raw.npy", result[0])
    np.save(folder / "predictions.npy", result[1])


if __name__ == "__main__":
    try:
        _serve(sys.argv[1], Path(sys.argv[2]))
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0][:200]
        Path(sys.argv[2], "complaint").write_text(f"refuses it ({first_line})", "utf-8")
        raise

"""Calls into the libraries themselves.

Their loaders can crash or hang on a damaged file, so a file is only ever opened by them in a child process,
which runs this module as a script. It therefore imports nothing of ours at the top.
"""

import inspect
import json
import os
import re
import subprocess
import sys
from contextlib import nullcontext, suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

Scores: TypeAlias = tuple[Any, Any]  # raw scores, and predictions for the first LINK_ROWS rows
LINK_ROWS = 100

_OPTIONAL_MODULES = ("sklearn", "pyarrow", "matplotlib", "plotly", "ipywidgets", "graphviz")
_PATIENCE_SECONDS = 60
_SECONDS_PER_BYTE = 2e-6
_TREELITE_MEMORY, _MEMORY_PER_BYTE = 2**32, 20
_MACHINE_FAULT = 3  # the child's exit status when the file is not to blame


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
    from tablewright_runtime.files import scratch_folder

    with scratch_folder() as folder:
        return _catboost_json(model, folder / "model.json", pool)


def _catboost_json(model: Any, path: Path, pool: Any = None) -> bytes:
    import catboost

    try:
        model.save_model(str(path), format="json", pool=pool)
    except catboost.CatBoostError as error:
        if stated := re.search(r"\(Error (\d+): ", str(error)):  # of the operating system
            raise OSError(int(stated[1]), os.strerror(int(stated[1]))) from error
        raise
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
    from tablewright_runtime.errors import TablewrightError
    from tablewright_runtime.files import scratch_folder
    from tablewright_runtime.validation import Inconsistent

    library = job.split("_")[0]
    with scratch_folder() as folder:
        (folder / "model").write_bytes(content)
        (folder / "arguments").write_text(json.dumps(arguments))
        np.save(folder / "matrix.npy", np.empty(0) if matrix is None else matrix)
        patience = _PATIENCE_SECONDS + _SECONDS_PER_BYTE * len(content)
        try:
            command = [sys.executable, "-P", "-c", inspect.getsource(sys.modules[__name__]), job, str(folder)]
            ended = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=patience)
        except subprocess.TimeoutExpired:
            raise Inconsistent(f"{library} hangs on it") from None
        complaint = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        if ended.returncode == _MACHINE_FAULT:
            raise TablewrightError(
                f"The installed {library} cannot run here: {complaint}. "
                f"Check that it imports, and that {folder.parent} has room."
            )
        if ended.returncode:
            raise Inconsistent(
                f"{library} " + (f"refuses it ({complaint})" if ended.returncode == 1 else "crashes on it")
            )
        if matrix is None:
            return (folder / "result").read_bytes()
        return np.load(folder / "raw.npy"), np.load(folder / "predictions.npy")


def _serve(job: str, folder: Path) -> None:
    path, matrix = folder / "model", np.load(folder / "matrix.npy")
    arguments = json.loads((folder / "arguments").read_text())
    if job == "treelite_export":
        import treelite

        with suppress(ImportError, ValueError):  # it follows a cycle in a tree until the memory runs out
            import resource

            most = _TREELITE_MEMORY + _MEMORY_PER_BYTE * path.stat().st_size
            resource.setrlimit(resource.RLIMIT_DATA, (most, most))
        (folder / "result").write_bytes(treelite.frontend.load_xgboost_model_legacy_binary(path).serialize_bytes())
        return
    if job == "xgboost_scores":
        import xgboost

        (oldest, too_new), snapshot = arguments.pop("readers"), arguments.pop("snapshot")
        installed = [int(part) for part in xgboost.__version__.split(".")[:2]]
        result: Scores = np.full(len(matrix), np.nan), ()
        # Only the release that wrote a checkpoint reads it.
        if (oldest == installed if snapshot else oldest <= installed) and (too_new is None or installed < too_new):
            booster, content = xgboost.Booster(), bytearray(path.read_bytes())
            # Some releases refuse sound files of earlier ones.
            with suppress(xgboost.core.XGBoostError) if oldest < installed else nullcontext():
                booster.__setstate__({"handle": content}) if snapshot else booster.load_model(content)
                booster.set_param("nthread", 1)
                result = xgboost_scores(booster, matrix, **arguments)
    elif job == "lightgbm_scores":
        import lightgbm

        result = lightgbm_scores(lightgbm.Booster(model_str=path.read_text("utf-8")), matrix)
    else:
        import catboost

        kind = catboost.CatBoost if arguments.get("classifies", True) else catboost.CatBoostRegressor
        model = kind().load_model(str(path), format=arguments.pop("format"))
        if job == "catboost_export":
            _catboost_json(model, folder / "result")
            return
        result = catboost_scores(model, matrix, **arguments)
    np.save(folder / "raw.npy", result[0])
    np.save(folder / "predictions.npy", result[1])


def _main(job: str, folder: Path) -> int:
    # The libraries load these if they can, which takes longer than the job. Only CatBoost needs pandas.
    for module in (*_OPTIONAL_MODULES, *(() if job.startswith("catboost") else ("pandas", "polars"))):
        sys.modules[module] = None  # type: ignore[assignment]
    library = None
    try:
        library = import_module(job.split("_")[0])
        _serve(job, folder)
    except Exception as error:
        print("\n" + str(error).strip().partition("\n")[0][:200], file=sys.stderr)
        return _MACHINE_FAULT if library is None or isinstance(error, OSError) else 1
    return 0


if __name__ == "__main__":
    sys.exit(_main(sys.argv[1], Path(sys.argv[2])))

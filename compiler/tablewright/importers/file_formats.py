"""Tells a model file's format from its content. One that is not read is named, with the way to convert it."""

import re

import msgspec

from tablewright_runtime.errors import TablewrightError
from tablewright_runtime.file_schema import FORMAT

OWN_HEADER = re.compile(rf'"format":\s*"{FORMAT}"'.encode())
# A block of parameters, then the names of the objective and the booster, each after its length.
XGBOOST_BINARY = re.compile(
    rb"(?:CONFIG-offset:.{8})?(?P<model>(?:binf)?(?P<parameters>.{136}).\0{7}(?P<objective>[a-z:]+)"
    rb".\0{7}(?P<booster>gbtree|dart|gblinear))",
    re.DOTALL,
)
_SAVE_MODEL = "Use the library's save_model: JSON or UBJSON for XGBoost, text for LightGBM, JSON or cbm for CatBoost."
_FROM_ORIGINAL = f"Compile the model that it was made from. {_SAVE_MODEL}"
_IN_PYTHON = (
    "load it in Python and run tw.compile(fitted, data=X).save('model.json'). Every command takes that file. "
    "That is the way for a GLM, an EBM, an optbinning card or a scikit-learn model."
)
_HEAD_BYTES = 4096
# How a file starts, what it then is, and the remedy. The first match counts.
_NOT_READ = (
    (rb"\x80|ccopy_reg\n", "a pickle, never opened here since it can run any code", f"If you trust it, {_IN_PYTHON}"),
    (rb"booster\[\d+\]|0:(\[|leaf=)|\[[\s\"]*(\{\s*\\?\"nodeid|0:(\[|leaf=))",
     "from XGBoost's dump_model, which leaves out the intercept and the objective", "Use its save_model."),
    (rb"\s*<.*<(\w+:)?PMML\b|\s*<(\w+:)?PMML\b", "PMML", _FROM_ORIGINAL),
    (rb"\x08[\x01-\x20]\x12.*?(onnx|ONNX|Onnx|pytorch|[Tt]ablewright)|\x08[\x01-\x20][\x1a\x22\x28\x32\x3a]",
     "ONNX", _FROM_ORIGINAL),
    (rb"\x08[\x01-\x20]\x12", "ONNX or Core ML", _FROM_ORIGINAL),
    (rb".*(class catboost_model|struct CatboostModel)", "CatBoost's export as source code", _FROM_ORIGINAL),
    (rb"[\x03\x04]\0\0\0.\0\0\0.\0\0\0[\x02\x03]{2}", "a treelite checkpoint",
     "Open it with treelite.Model.deserialize, and pass the model to tw.compile."),
    (rb"(RD[XAB][23]\n)?[XAB]\n(\0\0\0[\x02\x03]|[23]\n)", "an R object",
     "Load it in R, and save the model with xgb.save, lgb.save or catboost.save_model."),
    (rb"PK\x03\x04.*model\.ini", "an H2O MOJO", "Its trees are not read. Train with XGBoost itself."),
    (rb"PK\x03\x04", "a zip archive", f"Unpack the model's file. If skops or another library wrote it, {_IN_PYTHON}"),
    (rb"\x1f\x8b|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18|\x78[\x01\x5e\x9c\xda]", "compressed",
     f"Unpack it. From R, use xgb.save or lgb.save. If it is joblib's and you trust it, {_IN_PYTHON}"),
    (rb"\xff\xfe|\xfe\xff", "UTF-16 text", "Save it as UTF-8."),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the model with git lfs pull."),
    (rb"(.*\n)?flavors:", "MLflow's description of a model", "Pass the model file that it names."),
    (rb"\x89HDF", "HDF5, which holds no trees that can be read", _SAVE_MODEL),
    (rb"PAR1|ARROW1|_+LightGBM_Binary_File|\x01\xab\xff\xff", "a file of data, and not a model", _SAVE_MODEL),
)  # fmt: skip


def library_of_file(content: bytes, path: object) -> str:
    if content.startswith((b"tree\n", b"tree\r\n")):
        return "lightgbm"
    if content.startswith(b"CBM1"):
        return "catboost"
    if XGBOOST_BINARY.match(content):
        return "xgboost"
    head = content[:_HEAD_BYTES]
    if head.lstrip().startswith(b"{"):
        return _library_of_document(content, path)
    for start, kind, remedy in _NOT_READ:
        if re.match(start, head, re.DOTALL):
            raise TablewrightError(f"{path} is {kind}. {remedy}")
    if not head.strip(b"\0 \t\r\n"):
        raise damaged(path, "it is empty")
    raise _unknown(path)


def damaged(path: object, fault: str) -> TablewrightError:
    return TablewrightError(f"{path} is damaged: {fault}. Restore it, or save the model again.")


def _library_of_document(content: bytes, path: object) -> str:
    if OWN_HEADER.search(content[:200]):
        raise TablewrightError(f"{path} is a compiled model, which has no trees. Pass the model that it came from.")
    if content.startswith(b"{L") or b'"gradient_booster"' in content:
        if b"learner_train_param" in content and b"tree_info" not in content and b"weights" not in content:
            raise TablewrightError(f"{path} is from XGBoost's save_config, which holds no trees. Use its save_model.")
        return "xgboost"
    if b'"features_info"' in content or b'"ctr_data"' in content:
        return "catboost"
    if b'"tree_info"' in content and b'"max_feature_idx"' in content:
        raise TablewrightError(f"{path} is from LightGBM's dump_model, which loses precision. Use its save_model.")
    if b'"nodeid"' in content[:_HEAD_BYTES]:
        raise TablewrightError(
            f"{path} is from XGBoost's get_dump, which leaves out the intercept. Use its save_model."
        )
    if b'"org.apache.spark.ml' in content[:_HEAD_BYTES]:
        raise TablewrightError(f"{path} describes a Spark ML model, whose trees are not read. {_SAVE_MODEL}")
    if b'"task_type"' in content[:_HEAD_BYTES] and b'"postprocessor"' in content:
        raise TablewrightError(f"{path} is from treelite's dump_as_json. Pass the treelite.Model to tw.compile.")
    try:
        msgspec.json.decode(content, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        raise damaged(path, "its JSON is cut short or broken") from None
    raise _unknown(path)


def _unknown(path: object) -> TablewrightError:
    return TablewrightError(f"{path} is in no format of a model that can be compiled. {_SAVE_MODEL}")

"""One module that needs only Python's standard library."""

from collections.abc import Sequence
from pathlib import Path

from tablewright.targets.languages.language import Language
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import DEFAULT_OUTPUTS


class Python(Language):
    target = "py"
    templates = ("module.py.jinja",)
    remark = "#"
    truth = ("False", "True")
    call = ("_{kind}(", ")")
    argument = "{name}={value}"
    packed = "_{kind}s({texts})"

    def string(self, text: str) -> str:
        return ascii(text)

    def name(self, name: str) -> str:
        return name


def write(
    model: Model, path: Path, *, outputs: str | Sequence[str] = DEFAULT_OUTPUTS, exposure: str | None = None
) -> None:
    Python().write(model, path, outputs, exposure)

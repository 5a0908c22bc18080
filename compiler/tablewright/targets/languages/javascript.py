"""One ES module, with TypeScript declarations beside it."""

import json
from collections.abc import Sequence
from pathlib import Path

from tablewright.targets.languages.language import Language
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import DEFAULT_OUTPUTS


class JavaScript(Language):
    target = "js"
    templates = ("module.js.jinja", "module.d.ts.jinja")
    call = ("new {kind}({{", "})")
    argument = "{name}: {value}"

    def string(self, text: str) -> str:
        """Safe inside a page's script element too."""
        return json.dumps(text).replace("<", "\\u003c")


def write(
    model: Model, path: Path, *, outputs: str | Sequence[str] = DEFAULT_OUTPUTS, exposure: str | None = None
) -> None:
    JavaScript().write(model, path, outputs, exposure)

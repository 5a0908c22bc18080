"""Spells the plan in a language, and fills that language's template with it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from tablewright.display.templating import render
from tablewright.targets.c.spelling import comment
from tablewright.targets.languages.notation import rewrites_of
from tablewright.targets.languages.plan import Call, Cells, Items, Plan, texts
from tablewright.targets.manifest import Manifest, check_exposure_is_numeric, prepared
from tablewright.targets.registry import TARGETS
from tablewright_runtime.errors import TablewrightError, TooLargeToExport
from tablewright_runtime.features import NumericFeature, TextFeature
from tablewright_runtime.files import write_together
from tablewright_runtime.links import EXP_LIMIT
from tablewright_runtime.model import Model
from tablewright_runtime.outputs import DEFAULT_OUTPUTS, Output
from tablewright_runtime.summary import prediction_meaning

_MOST_NUMBERS = 5_000_000
_LINE = 100
_LONGEST_LITERAL = 64  # longer arrays are written as text, which compiles faster and takes no room in a Java method
_NUMBERS_IN_A_TEXT = 2000  # a Java string constant ends at 65,535 bytes


class Language:
    """A subclass gives the formats, and `templates/tablewright_templates/languages` has its templates."""

    target: ClassVar[str]
    templates: ClassVar[tuple[str, ...]]  # one for each file of the target
    options: Mapping[str, str | None] = {}  # for the manifest
    remark = "//"
    truth = ("false", "true")
    call: ClassVar[tuple[str, str]]  # before and after the arguments, given {kind}
    argument: ClassVar[str]  # given {name} and {value}
    array = ("[", "]")  # before and after the items, given {kind}
    packed = "{kind}s({texts})"  # a call that reads doubles or ints from texts

    def string(self, text: str) -> str:
        """A literal, in ASCII."""
        raise NotImplementedError

    def name(self, name: str) -> str:
        first, *rest = name.split("_")
        return first + "".join(map(str.title, rest))

    def items(self, kind: str, items: list[str]) -> str:
        return _enclosed(self.array[0].format(kind=kind), items, self.array[1])

    def spell(self, part: Any) -> str:
        if isinstance(part, Call):
            named = [self.argument.format(name=self.name(n), value=self.spell(v)) for n, v in part.arguments.items()]
            text = _enclosed(self.call[0].format(kind=part.kind), named, self.call[1])
            return f"{self.remark} {comment(part.remark)}\n{text}" if part.remark else text
        if isinstance(part, Items):
            return self.items(part.kind, list(map(self.spell, part.items)))
        if isinstance(part, Cells):
            cells = [", ".join(map(repr, cell)) + "," for cell in (part.values + 0.0).tolist()]
            width = min(max(map(len, cells)), 24)
            lines = (f"{cell:{width}}  {self.remark} {comment(r)}" for cell, r in zip(cells, part.remarks, strict=True))
            return "\n    ".join([self.array[0].format(kind="double"), *lines]) + f"\n{self.array[1]}"
        if isinstance(part, np.ndarray):
            return self._numbers(part)
        if isinstance(part, bool):
            return self.truth[part]
        return self.string(part) if isinstance(part, str) else str(part)

    def _numbers(self, values: NDArray[Any]) -> str:
        kind, numbers = "double" if values.dtype.kind == "f" else "int", values.tolist()
        if len(numbers) <= _LONGEST_LITERAL:
            return self.array[0].format(kind=kind) + ", ".join(map(repr, numbers)) + self.array[1]
        parts = (numbers[start : start + _NUMBERS_IN_A_TEXT] for start in range(0, len(numbers), _NUMBERS_IN_A_TEXT))
        written = ('"' + msgspec.json.encode(part).decode()[1:-1].replace(",", " ") + '"' for part in parts)
        return self.packed.format(kind=kind, texts=",\n".join(written))

    def write(
        self, model: Model, path: Path, *, outputs: str | Sequence[str] = DEFAULT_OUTPUTS, exposure: str | None = None
    ) -> None:
        files = dict(zip(TARGETS[self.target].files(path), self.templates, strict=True))
        for file in files:
            _check_not_hand_written(file)
        model, chosen = prepared(model, outputs, exposure)
        check_exposure_is_numeric(model, exposure)
        plan = Plan(model.features, chosen)
        if plan.numbers > _MOST_NUMBERS:
            raise TooLargeToExport(
                f"The tables hold {plan.numbers:,} numbers, and the limit for {path.suffix} is {_MOST_NUMBERS:,}. "
                "Export fewer outputs, simplify the model, or export C."
            )
        notations = {f.name: f.notation for f in model.features if isinstance(f, NumericFeature)}
        holes = {
            "manifest": Manifest.of(self.target, model, chosen, exposure, **self.options),
            "plan": plan,
            "inputs": list(dict.fromkeys([*(f.name for f in plan.inputs), *filter(None, [exposure])])),
            "text_inputs": {feature.name for feature in plan.inputs if isinstance(feature, TextFeature)},
            "exposure_rewrites": rewrites_of(notations.get(exposure or "")),
            "spell": self.spell,
            "texts": lambda items: self.spell(texts(items)),
            "doubles": lambda numbers: self.spell(np.array(numbers, np.float64)),
            "outputs": {function_of(output): output for output in chosen},
            "meaning": comment(prediction_meaning(model) or ""),
            "classes": list(map(str, model.record.classes)),
            "exp_limit": EXP_LIMIT,
            "language": self,
        }
        write_together({file: render(f"languages/{template}", **holes) for file, template in files.items()})


def function_of(output: Output) -> str:
    return "predict" if output.name == "prediction" else output.name


def _check_not_hand_written(path: Path) -> None:
    """A slip such as `-o train.py` must not cost the user a program."""
    with suppress(OSError):  # writing it says what is wrong
        if path.is_file() and (content := path.read_bytes()).strip() and b"Generated by Tablewright" not in content:
            raise TablewrightError(f"{path} exists, and is not an export. Choose another name, or remove the file.")


def _enclosed(before: str, parts: list[str], after: str) -> str:
    line = before + ", ".join(parts) + after
    if len(line) <= _LINE and "\n" not in line:
        return line
    return before + ("\n" + ",\n".join(parts)).replace("\n", "\n    ") + "\n" + after

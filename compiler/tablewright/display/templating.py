"""Fills the Jinja templates. Those whose name has `.html` in it escape what they are given."""

from typing import Any

import jinja2

_environment = jinja2.Environment(
    loader=jinja2.PackageLoader("tablewright_templates", ""),
    autoescape=lambda name: ".html" in (name or ""),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render(template: str, /, **holes: Any) -> str:
    return _environment.get_template(template).render(holes)

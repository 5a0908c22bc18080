"""One ES module, with TypeScript declarations beside it."""

import json

from tablewright.targets.languages.language import Language


class JavaScript(Language):
    target = "js"
    templates = ("module.js.jinja", "module.d.ts.jinja")
    call = ("new {kind}({{", "})")
    argument = "{name}: {value}"

    def string(self, text: str) -> str:
        """Safe inside a page's script element too."""
        return json.dumps(text).replace("<", "\\u003c")


write = JavaScript().write

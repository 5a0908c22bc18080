"""One module that needs only Python's standard library."""

from tablewright.targets.languages.language import Language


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


write = Python().write

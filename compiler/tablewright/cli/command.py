"""Registers a function as a command, with groups of options that commands share."""

import dataclasses
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import typer


def add_commands(app: typer.Typer, *functions: Callable[..., None]) -> None:
    """Each takes the name of its function, with dashes."""
    for function in functions:
        name = function.__name__.rstrip("_").replace("_", "-")
        app.command(name, help=function.__doc__, no_args_is_help=True)(_as_command(function))


def _as_command(function: Callable[..., None]) -> Callable[..., None]:
    """A parameter whose type is a dataclass stands for one option for each of its fields."""
    parameters: list[inspect.Parameter] = []
    groups = {}
    for parameter in inspect.signature(function).parameters.values():
        if dataclasses.is_dataclass(group := parameter.annotation) and isinstance(group, type):
            groups[parameter.name] = group
            parameters += inspect.signature(group).parameters.values()
        else:
            parameters.append(parameter)

    def command(**values: Any) -> None:
        grouped = {
            key: group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})
            for key, group in groups.items()
        }
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: tell(f"Note: {message}")
            function(**values, **grouped)

    vars(command)["__signature__"] = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def tell(message: object) -> None:
    """For what is said beside a command's result, which alone goes to standard output."""
    typer.echo(message, err=True)


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set, so that each default is stated once, in the API."""
    return {name: value for name, value in options.items() if value is not None}

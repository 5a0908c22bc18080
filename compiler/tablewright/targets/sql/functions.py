"""`form="function"`: the steps of the query, as a function that scores one row."""

import re
from dataclasses import replace

from tablewright.targets.sql.query import Query, check_size
from tablewright.targets.sql.request import Request
from tablewright.targets.sql.signature import Signature
from tablewright_runtime.errors import TablewrightError

_PURPOSE = "A scoring function"
_ONE_ROW = "(SELECT 1)"
_ARGUMENT = re.compile("\0(\\d+)\0")  # no name or literal holds a NUL
_LITERAL_OR_COMMENT = re.compile(r"--.*|'[^']*'")
_BARE_NAME = re.compile(r"\b[a-z_]\w*\b(?!\()")
_WHOLE_NUMBER = re.compile(r"_[bi]\d+")  # bins and positions


def function_script(request: Request, name: str) -> str:
    writers = {"postgres": _plpgsql, "mysql": _stored_function, "duckdb": _macro}
    if request.dialect.name not in writers:
        remedy = "extension" if request.dialect.name == "sqlite" else "view"
        raise TablewrightError(
            f"form='function' is for postgres, mysql and duckdb, not for {request.dialect.title}. Use form='{remedy}'."
        )
    signature = Signature(request, name)
    header = request.render("header", _PURPOSE, "function", name, signature.description())
    text = header + writers[request.dialect.name](signature)
    check_size(text, request.dialect)
    return text


def _plpgsql(signature: Signature) -> str:
    """An assignment for each column. Unlike a query, these need no executor to be set up for each call."""
    request = signature.request
    dialect = replace(request.dialect, flag=None, text_as_number=None, uncompiled=None)
    arguments = {argument.input: f"${number}" for number, argument in enumerate(signature.arguments, 1)}
    query = replace(request, dialect=dialect).query_on(_ONE_ROW, arguments)
    results = dict(zip(query.results, map(dialect.quote, signature.results), strict=True))
    declared, lines = [], []
    for block in query.blocks:
        lines.append(f"-- {block.note}")
        for name, text in block.columns.items():
            lines.append(f"{results.get(name, name)} :=\n    {text};")
            if name not in results:
                kind = "bigint" if _WHOLE_NUMBER.fullmatch(name) else "float8"
                declared.append(f"{name} {'text COLLATE ' + dialect.quote('C') if name in block.texts else kind};")
    body = "\n  ".join(["DECLARE", *declared]) + "\n" + "\n  ".join(["BEGIN", *lines]) + "\nEND"
    tag = "$body$"
    while tag in body:
        tag = f"$_{tag[1:]}"
    function = f"{signature.postgres_head()} LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS {tag}\n{body}\n{tag}"
    return f"{function};\n{signature.postgres_hash_function()};"


def _stored_function(signature: Signature) -> str:
    """One statement with no BEGIN, which the client and every driver take alike, with no DELIMITER."""
    request = signature.request
    if misread := [argument.input for argument in signature.arguments if argument.misreads_text]:
        raise TablewrightError(
            f"Training read 1.234 as 1234 in {misread[0]!r}, but MySQL would turn such text into 1.234 before a "
            "function saw it. Use form='view' (--form view), which reads both text and numbers."
        )
    dialect = replace(request.dialect, number="{x}", text_as_number=None)
    query = _on_arguments(replace(request, dialect=dialect))
    pairs = zip(signature.results, query.results, strict=True)
    value, returned = query.results[0], signature.type_of(any(signature.results.values()))
    if len(query.results) > 1:
        value, returned = f"JSON_OBJECT({', '.join(f'{dialect.string(key)}, {r}' for key, r in pairs)})", "JSON"
    names, body = _named(signature, query, value)
    kinds = (signature.type_of(argument.is_text) for argument in signature.arguments)
    listed = ",\n  ".join(f"{name} {_in_unicode(kind)}" for name, kind in zip(names, kinds, strict=True))
    return (
        f"CREATE FUNCTION {request.table(signature.name)}(\n  {listed}\n) RETURNS {_in_unicode(returned)} "
        f"DETERMINISTIC NO SQL COMMENT '{request.model.hash}'\nRETURN (\n{body}\n);"
    )


def _in_unicode(kind: str) -> str:
    return f"{kind} CHARACTER SET utf8mb4" if kind == "TEXT" else kind


def _macro(signature: Signature) -> str:
    request = signature.request
    query = _on_arguments(replace(request, dialect=replace(request.dialect, estimate_padding="")))
    fields = (f"{request.dialect.quote(key)} := {r}" for key, r in zip(signature.results, query.results, strict=True))
    value = f"struct_pack({', '.join(fields)})" if len(query.results) > 1 else query.results[0]
    names, body = _named(signature, query, value)
    return (
        f"CREATE MACRO {request.table(signature.name)}({', '.join(names)}) AS (\n{body}\n);\n"
        f"CREATE MACRO {request.table(signature.name + '_hash')}() AS '{request.model.hash}';"
    )


def _on_arguments(request: Request) -> Query:
    return request.query_on(_ONE_ROW, {name: f"\0{number}\0" for number, name in enumerate(request.inputs)})


def _named(signature: Signature, query: Query, value: str) -> tuple[list[str], str]:
    """The arguments and the body. An argument would hide any column of its name, so it gives way to them."""
    steps = ",\n".join(f"-- {block.note}\n{block.name} AS (\n  {block.query}\n)" for block in query.blocks)
    body = f"WITH\n{steps}\nSELECT {value} FROM {query.blocks[-1].name}"
    taken = _BARE_NAME.findall(_LITERAL_OR_COMMENT.sub("", body))
    names = list(map(signature.request.dialect.quote, signature.argument_names(taken)))
    return names, _ARGUMENT.sub(lambda found: names[int(found[1])], body)

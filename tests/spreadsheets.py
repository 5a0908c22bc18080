"""Edits workbooks as a user would, and has LibreOffice recalculate and save them."""

import subprocess
from contextlib import contextmanager

import openpyxl


@contextmanager
def editing(path):
    book = openpyxl.load_workbook(path)
    yield book
    book.save(path)


def sheet_of(book, features):
    return next(sheet for sheet in book if sheet.title.partition(" ")[2] == features)


def cell_of(sheet, row, heading):
    return next(sheet.cell(row, cell.column) for cell in sheet[1] if cell.value.startswith(heading))


def saved_by_libreoffice(paths, folder):
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "xlsx:Calc MS Excel 2007 XML", "--outdir", folder]
    subprocess.run([*command, *paths], check=True, capture_output=True, timeout=300)
    return [folder / path.name for path in paths]

"""Scores a CSV file with an exported model. It needs onnxruntime and numpy, and not Tablewright.

Usage: python score.py model.onnx applicants.csv > scores.csv
"""

import csv
import json
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import onnxruntime

BATCH_ROWS = 50_000


def column(rows: list[dict[str, str]], name: str, onnx_type: str) -> np.ndarray:
    """An empty field is missing: "" in a text column, NaN in a numeric one."""
    if onnx_type == "tensor(string)":
        return np.array([row[name] for row in rows], dtype=object)
    return np.array([float(row[name] or "nan") for row in rows], dtype=np.float64)


def main(model_path: str, data_path: str) -> None:
    session = onnxruntime.InferenceSession(model_path, providers=["CPUExecutionProvider"])
    headings = json.loads(session.get_modelmeta().custom_metadata_map["output_columns"])
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([heading for own in headings.values() for heading in own])
    with Path(data_path).open(newline="", encoding="utf-8-sig") as file:
        reader = csv.DictReader(file)
        while rows := list(islice(reader, BATCH_ROWS)):
            feed = {given.name: column(rows, given.name, given.type) for given in session.get_inputs()}
            results = session.run(list(headings), feed)
            writer.writerows(np.hstack([result.reshape(len(rows), -1) for result in results]).tolist())


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Synthetic policies, for the models that insurers and banks already have."""

import numpy as np
import pandas as pd

import tablewright as tw


def policies(n_rows=1500):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "age": rng.integers(18, 90, n_rows),
            "density": rng.lognormal(3, 1, n_rows),
            "power": rng.integers(4, 13, n_rows),
            "region": rng.choice(["north", "south", "east", "west"], n_rows),
            "doors": rng.choice([2, 3, 5], n_rows),
            "fuel": rng.choice(["petrol", "diesel", "electric"], n_rows),
            "garage": rng.random(n_rows) < 0.4,
            "exposure": rng.uniform(0.1, 1, n_rows),
        }
    )
    risk = 0.5 - rows.age / 40 + rows.power / 15 + 0.7 * (rows.region == "south") - 0.4 * rows.garage
    return rows.assign(
        claims=rng.poisson(rows.exposure * np.exp(risk)),
        bad=(rng.logistic(size=n_rows) < 2 * risk).astype(int),
        cost=rng.gamma(2, 300 * np.exp(risk)),
    )


def check_every_target(model, rows, folder):
    model.save(folder / "model.json")
    assert tw.load(folder / "model.json").hash == model.hash
    tw.export_c(model, folder)
    tw.export_onnx(model, folder / "model.onnx")
    (folder / "model.sql").write_text(tw.export_sql(model, "duckdb"), "utf-8")
    for artifact in ("model.c", "model.onnx", "model.sql"):
        result = tw.verify(model, folder / artifact, data=rows, max_probes=200)
        assert result.passed, str(result)

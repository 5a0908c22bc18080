"""An XGBoost count model compiles unasked only where its trees show that it had no offset."""

import numpy as np
import pytest
import xgboost as xgb
from hypothesis import given
from hypothesis import strategies as st

import tablewright as tw
from source_cases import NUMERIC, SIGNAL

RNG = np.random.default_rng(0)
CLAIMS = RNG.poisson(np.exp(SIGNAL - 1))
EXPOSURES = {
    "any": RNG.uniform(0.05, 1, len(CLAIMS)),
    "months": RNG.integers(1, 13, len(CLAIMS)),
    "one year": np.ones(len(CLAIMS)),
    "an earlier model, right in total": np.exp(SIGNAL) * CLAIMS.sum() / np.exp(SIGNAL).sum(),
}
SETTINGS = st.fixed_dictionaries(
    {"objective": st.sampled_from(["count:poisson", "reg:tweedie"])},
    optional={
        "tree_method": st.sampled_from(["exact", "approx"]),
        "subsample": st.just(0.6),
        "base_score": st.sampled_from([0.5, 0.07]),
        "learning_rate": st.just(0.02),
        "max_delta_step": st.just(5.0),
    },
)


def train(settings, **fit):
    return xgb.XGBRegressor(n_estimators=3, max_depth=5, n_jobs=1, **settings).fit(NUMERIC, CLAIMS, **fit)


@given(SETTINGS, st.sampled_from(list(EXPOSURES)))
def test_an_offset_model_is_refused_until_the_offset_is_stated(settings, kind):
    exposure = EXPOSURES[kind]
    source = train(settings, base_margin=np.log(exposure))
    with pytest.raises(tw.TablewrightError, match=r"may have been trained with an offset.*trained_with="):
        tw.compile(source)
    found = tw.compile(source, trained_with="offset").predict(NUMERIC, exposure=exposure)
    np.testing.assert_allclose(found, source.predict(NUMERIC, base_margin=np.log(exposure)), 1e-5)


@given(SETTINGS)
def test_a_model_of_plain_counts_needs_no_option(settings):
    source = train(settings)
    np.testing.assert_allclose(tw.compile(source).predict(NUMERIC), source.predict(NUMERIC), 1e-5)


@pytest.mark.any_release
def test_weights_that_are_no_exposure_are_stated_as_none(cli, tmp_path):
    source = train({"objective": "count:poisson"}, sample_weight=EXPOSURES["any"])
    source.save_model(tmp_path / "source.json")
    command = ("compile", tmp_path / "source.json", "-o", tmp_path / "model.json")
    assert "--trained-with" in cli(*command).err
    assert cli(*command, "--trained-with", "none").code == 0
    model = tw.load(tmp_path / "model.json")
    assert not model.record.takes_exposure
    np.testing.assert_allclose(model.predict(NUMERIC), source.predict(NUMERIC), 1e-5)

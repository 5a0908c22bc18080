"""Python, JavaScript, Java and PMML, run for real on every shape of model."""

import pytest

from row_cases import cases
from row_targets import ROW_TARGETS, disagreements


@pytest.mark.parametrize("target", ROW_TARGETS)
def test_every_shape_of_model_agrees(target, tmp_path):
    assert disagreements(target, cases(), tmp_path) == {}

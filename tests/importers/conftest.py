import sys

import pytest


@pytest.fixture
def without_libraries(monkeypatch):
    """From here on, the training libraries seem not to be installed."""
    for library in ("xgboost", "lightgbm", "catboost"):
        monkeypatch.setitem(sys.modules, library, None)

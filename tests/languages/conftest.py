from pathlib import Path

import pytest

import tablewright as tw

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture(scope="package")
def loans():
    return tw.read_labelled(FIXTURES / "loan_book.csv", "default")


@pytest.fixture(scope="package")
def ruled(loans):
    return tw.TableClassifier(rules="scorecard", special_values={"months_on_book": [-9, -8]}).fit(loans.X, loans.y)


@pytest.fixture(scope="package")
def card(ruled, loans):
    return tw.scorecard(ruled, data=loans.X, integer=True, reason_codes=FIXTURES / "reason_codes.csv")

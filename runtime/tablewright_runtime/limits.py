"""Sizes past which input is refused. Each is set well above what people really bring."""

from tablewright_runtime.errors import TablewrightError

LIMITS = {
    "bytes in a model file": 2**30,
    "features": 20_000,
    "outputs": 1_000,
    "trees": 200_000,
    "levels in a tree": 500,
    "cells": 50_000_000,
    "numbers in the tables": 200_000_000,
}


def check_limit(quantity: str, found: int) -> None:
    if found > LIMITS[quantity]:
        raise TablewrightError(
            f"The limit is {LIMITS[quantity]:,} {quantity}, and this has {found:,}. Use a smaller model."
        )

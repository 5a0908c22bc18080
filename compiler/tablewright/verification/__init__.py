"""Runs an exported artifact for real, and compares its results with the model's."""

from tablewright.verification.outcome import NotRun, Verification
from tablewright.verification.verifying import verify

__all__ = ["NotRun", "Verification", "verify"]

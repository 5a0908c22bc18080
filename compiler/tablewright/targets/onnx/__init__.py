"""The ONNX target: standard operators on doubles."""

from tablewright.targets.onnx.exporting import export_onnx

__all__ = ["export_onnx"]

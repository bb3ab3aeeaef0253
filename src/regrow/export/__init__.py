"""Forests and preprocessing as ONNX graphs."""

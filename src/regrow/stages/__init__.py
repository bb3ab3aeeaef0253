"""Feature stages: the steps from a table's readings to a forest's features, in numpy and in ONNX alike."""

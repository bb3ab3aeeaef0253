"""The estimators. They know arrays only: no Prefect, pandera, ONNX or files."""

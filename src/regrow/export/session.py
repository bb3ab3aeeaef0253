"""Loading an exported model."""

import onnxruntime


def open_session(model: bytes, threads: int | None = None) -> onnxruntime.InferenceSession:
    """Load a model on the CPU, using every core unless `threads` says otherwise."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or 0
    options.log_severity_level = 3  # errors only
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

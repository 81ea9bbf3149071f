"""A detector as one ONNX graph, from raw columns to probabilities. Needs the `onnx` extra."""

"""`export`: a rejector as an ONNX model, which runs without Python."""

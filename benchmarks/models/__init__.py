"""Serves more ONNX models than fit from one troupe-serve, and checks it against its targets."""

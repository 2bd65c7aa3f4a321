ONNX_TESTS = t/onnx/conformance.t t/onnx/files.t
TESTS += $(ONNX_TESTS)
EXTRA_DIST += $(ONNX_TESTS)

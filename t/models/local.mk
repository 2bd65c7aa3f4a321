MODEL_TESTS = t/models/cpu.t t/models/cuda.t t/models/opencl.t t/models/vulkan.t
TESTS += $(MODEL_TESTS)
EXTRA_DIST += $(MODEL_TESTS) t/models/match.py t/models/small.sh t/models/suite.py \
	t/models/zoo.py
CLEANFILES += t/models/exported/lock t/models/exported/made-by t/models/exported/*/model.onnx* \
	t/models/exported/*/*/*.pb

BACKEND_TESTS = t/backends/cpu.t t/backends/cuda.t t/backends/cuda-mma.t t/backends/opencl.t t/backends/opencl-absent.t \
	t/backends/vulkan.t
TESTS += $(BACKEND_TESTS)
EXTRA_DIST += $(BACKEND_TESTS) t/backends/suite.sh

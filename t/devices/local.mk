SHIM_FLAGS = -module -avoid-version -shared -rpath /nowhere

if BUILD_VULKAN
check_LTLIBRARIES += t/devices/vulkan_shim.la
t_devices_vulkan_shim_la_CPPFLAGS = $(AM_CPPFLAGS) $(VULKAN_CFLAGS)
t_devices_vulkan_shim_la_LDFLAGS = $(SHIM_FLAGS)
t_devices_vulkan_shim_la_SOURCES = t/devices/shim.h t/devices/vulkan_shim.c
endif

if BUILD_OPENCL
check_LTLIBRARIES += t/devices/opencl_shim.la
t_devices_opencl_shim_la_CPPFLAGS = $(AM_CPPFLAGS) $(OPENCL_CFLAGS)
t_devices_opencl_shim_la_LDFLAGS = $(SHIM_FLAGS)
t_devices_opencl_shim_la_SOURCES = t/devices/opencl_shim.c t/devices/shim.h
endif

DEVICE_TESTS = t/devices/deployments.t t/devices/faults.t t/devices/mixed.t t/devices/oclgrind.t \
	t/devices/tune.t t/devices/validation.t t/devices/vulkan-matrices.t t/devices/vulkan-small-models.t \
	t/devices/vulkan-small.t t/backends/vulkan.t t/devices/vulkan-models.t
TESTS += $(DEVICE_TESTS)
EXTRA_DIST += $(DEVICE_TESTS)

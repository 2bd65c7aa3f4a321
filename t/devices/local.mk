SHIM_FLAGS = -module -avoid-version -shared -rpath /nowhere

GPU_TEST_FILES = t/devices/gpu.c t/devices/gpu.h
GPU_TEST_CPPFLAGS = $(TEST_CPPFLAGS) -I$(top_srcdir)/core $(JANSSON_CFLAGS)

check_PROGRAMS += t/devices/tiles
t_devices_tiles_CPPFLAGS = $(GPU_TEST_CPPFLAGS)
t_devices_tiles_LDADD = t/lib/libtap.la core/cli/libcommand.la
t_devices_tiles_SOURCES = t/devices/tiles.c t/devices/tiles.h $(GPU_TEST_FILES)

EACH_VARIANT_FLAGS = $(PLUGIN_FLAGS) -rpath /nowhere -Wl,--wrap=kit_variants_choose

if BUILD_VULKAN
check_LTLIBRARIES += t/devices/each_tile/vulkan.la
t_devices_each_tile_vulkan_la_CPPFLAGS = $(KIT_CPPFLAGS) $(TEST_CPPFLAGS)
t_devices_each_tile_vulkan_la_LDFLAGS = $(EACH_VARIANT_FLAGS)
t_devices_each_tile_vulkan_la_LIBADD = libvulkanplugin.la $(VULKAN_LIBS)
t_devices_each_tile_vulkan_la_SOURCES = t/devices/each_variant.c

check_LTLIBRARIES += t/devices/vulkan_shim.la
t_devices_vulkan_shim_la_CPPFLAGS = $(AM_CPPFLAGS) $(VULKAN_CFLAGS)
t_devices_vulkan_shim_la_LDFLAGS = $(SHIM_FLAGS)
t_devices_vulkan_shim_la_SOURCES = t/devices/shim.h t/devices/vulkan_shim.c
endif

if BUILD_OPENCL
check_LTLIBRARIES += t/devices/each_tile/opencl.la
t_devices_each_tile_opencl_la_CPPFLAGS = $(KIT_CPPFLAGS) $(TEST_CPPFLAGS)
t_devices_each_tile_opencl_la_LDFLAGS = $(EACH_VARIANT_FLAGS)
t_devices_each_tile_opencl_la_LIBADD = libopenclplugin.la $(OPENCL_LIBS)
t_devices_each_tile_opencl_la_SOURCES = t/devices/each_variant.c

check_LTLIBRARIES += t/devices/opencl_shim.la
t_devices_opencl_shim_la_CPPFLAGS = $(AM_CPPFLAGS) $(OPENCL_CFLAGS)
t_devices_opencl_shim_la_LDFLAGS = $(SHIM_FLAGS)
t_devices_opencl_shim_la_SOURCES = t/devices/opencl_shim.c t/devices/shim.h
endif

DEVICE_TESTS = t/devices/deployments.t t/devices/faults.t t/devices/mixed.t t/devices/oclgrind.t \
	t/devices/tune.t t/devices/validation.t t/devices/vulkan-matrices.t t/devices/vulkan-small-models.t \
	t/devices/vulkan-plain-matrices.t \
	t/devices/vulkan-small.t t/devices/vulkan-subgroups.t t/devices/vulkan-tiles.t t/devices/opencl-tiles.t
TESTS += $(DEVICE_TESTS)
EXTRA_DIST += $(DEVICE_TESTS)

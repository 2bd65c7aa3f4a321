KERNELS += plugins/opencl/dialect.cl

if BUILD_OPENCL
plugin_LTLIBRARIES += plugins/opencl.la
plugins_opencl_la_CPPFLAGS = $(KIT_CPPFLAGS) $(OPENCL_CFLAGS)
plugins_opencl_la_LDFLAGS = $(PLUGIN_FLAGS)
plugins_opencl_la_LIBADD = libkit.la $(OPENCL_LIBS)
plugins_opencl_la_SOURCES = \
	plugins/opencl/backend.c \
	plugins/opencl/compiler.c \
	plugins/opencl/device.c \
	plugins/opencl/memory.c \
	plugins/opencl/opencl.h
endif

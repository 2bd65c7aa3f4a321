KERNELS += plugins/opencl/dialect.cl

if BUILD_OPENCL
plugin_LTLIBRARIES += plugins/opencl.la
plugins_opencl_la_SOURCES =
plugins_opencl_la_LDFLAGS = $(PLUGIN_FLAGS)
plugins_opencl_la_LIBADD = libopenclplugin.la $(OPENCL_LIBS)

# An archive, so that a test can link the same code with a part replaced.
noinst_LTLIBRARIES += libopenclplugin.la
libopenclplugin_la_CPPFLAGS = $(KIT_CPPFLAGS) $(OPENCL_CFLAGS)
libopenclplugin_la_LIBADD = libkit.la
libopenclplugin_la_SOURCES = \
	plugins/opencl/backend.c \
	plugins/opencl/compiler.c \
	plugins/opencl/device.c \
	plugins/opencl/memory.c \
	plugins/opencl/opencl.h
endif

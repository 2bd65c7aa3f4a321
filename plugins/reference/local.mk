plugin_LTLIBRARIES += plugins/reference.la
plugins_reference_la_LDFLAGS = $(PLUGIN_FLAGS)
plugins_reference_la_LIBADD = -lm
plugins_reference_la_SOURCES = plugins/reference/attention.c plugins/reference/backend.c \
	plugins/reference/combine.c plugins/reference/elementwise.c plugins/reference/number.c \
	plugins/reference/number.h plugins/reference/rearrange.c plugins/reference/sliding.c \
	plugins/reference/step.c plugins/reference/step.h

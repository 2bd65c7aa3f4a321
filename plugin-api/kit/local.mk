noinst_LTLIBRARIES += libkit.la
libkit_la_CPPFLAGS = $(KIT_CPPFLAGS)
libkit_la_LIBADD = -lm
libkit_la_SOURCES = \
	plugin-api/kit/arena.c \
	plugin-api/kit/arena.h \
	plugin-api/kit/binding.c \
	plugin-api/kit/constant.c \
	plugin-api/kit/kernel.h \
	plugin-api/kit/lower/attention.c \
	plugin-api/kit/lower/conv.c \
	plugin-api/kit/lower/elementwise.c \
	plugin-api/kit/lower/formula.c \
	plugin-api/kit/lower/formula.h \
	plugin-api/kit/lower/fuse.c \
	plugin-api/kit/lower/layout.c \
	plugin-api/kit/lower/lower.c \
	plugin-api/kit/lower/lower.h \
	plugin-api/kit/lower/matmul.c \
	plugin-api/kit/lower/move.c \
	plugin-api/kit/lower/publish.c \
	plugin-api/kit/lower/statistics.c \
	plugin-api/kit/lower/view.c \
	plugin-api/kit/norm.c \
	plugin-api/kit/parallel.c \
	plugin-api/kit/parallel.h \
	plugin-api/kit/program.c \
	plugin-api/kit/program.h \
	plugin-api/kit/quantised.c \
	plugin-api/kit/quantised.h \
	plugin-api/kit/state.h

check_PROGRAMS += t/backends/compare
t_backends_compare_CPPFLAGS = $(TEST_CPPFLAGS)
t_backends_compare_LDADD = t/lib/libtap.la libshunt.la -lm
t_backends_compare_SOURCES = \
	t/backends/compare.c \
	t/backends/data.c \
	t/backends/elementwise.c \
	t/backends/heavy.c \
	t/backends/rearrange.c \
	t/backends/statistics.c \
	t/backends/trial.c \
	t/backends/trial.h

BACKEND_TESTS = t/backends/cpu.t t/backends/cuda.t t/backends/opencl.t t/backends/opencl-absent.t
TESTS += $(BACKEND_TESTS)
EXTRA_DIST += $(BACKEND_TESTS)

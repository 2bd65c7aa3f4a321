# The interpreter borrows the reference backend's scalar arithmetic, and nothing else of it.
check_LTLIBRARIES += t/kit/interpreter.la
t_kit_interpreter_la_CPPFLAGS = $(KIT_CPPFLAGS) -I$(top_srcdir)/plugins
t_kit_interpreter_la_LDFLAGS = $(PLUGIN_FLAGS) -rpath $(abs_builddir)
t_kit_interpreter_la_LIBADD = libkit.la -lm
t_kit_interpreter_la_SOURCES = plugins/reference/number.c t/kit/interpreter/backend.c \
	t/kit/interpreter/chain.c t/kit/interpreter/contract.c t/kit/interpreter/interpreter.h \
	t/kit/interpreter/steps.c

check_LTLIBRARIES += t/kit/libfixture.la
t_kit_libfixture_la_CPPFLAGS = $(TEST_CPPFLAGS)
t_kit_libfixture_la_LIBADD = libshunt.la t/lib/libtap.la -lm
t_kit_libfixture_la_SOURCES = t/kit/fixture.c t/kit/fixture.h

check_PROGRAMS += t/kit/fusion.t t/kit/random.t
TESTS += t/kit/fusion.t t/kit/random.t
t_kit_fusion_t_CPPFLAGS = $(TEST_CPPFLAGS)
t_kit_fusion_t_LDADD = t/kit/libfixture.la
t_kit_fusion_t_SOURCES = t/kit/fusion.c
t_kit_random_t_CPPFLAGS = $(TEST_CPPFLAGS)
t_kit_random_t_LDADD = t/kit/libfixture.la
t_kit_random_t_SOURCES = t/kit/random.c

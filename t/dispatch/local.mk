# The -rpath makes libtool build shared objects, which it otherwise would not for tests.
DISPATCH_PLUGIN_FLAGS = $(PLUGIN_FLAGS) -rpath $(plugindir)
DISPATCH_PLUGIN = t/dispatch/plugin/device.c t/dispatch/plugin/device.h \
	t/dispatch/plugin/interpreter.c t/dispatch/plugin/plugin.c t/dispatch/plugin/reader.c

check_LTLIBRARIES += t/dispatch/plugin/near.la t/dispatch/plugin/far.la \
	t/dispatch/broken/broken.la t/dispatch/libfixture.la
t_dispatch_plugin_near_la_SOURCES = $(DISPATCH_PLUGIN)
t_dispatch_plugin_near_la_CPPFLAGS = $(AM_CPPFLAGS) -DNEAR=1
t_dispatch_plugin_near_la_LDFLAGS = $(DISPATCH_PLUGIN_FLAGS)
t_dispatch_plugin_far_la_SOURCES = $(DISPATCH_PLUGIN)
t_dispatch_plugin_far_la_CPPFLAGS = $(AM_CPPFLAGS) -DNEAR=0
t_dispatch_plugin_far_la_LDFLAGS = $(DISPATCH_PLUGIN_FLAGS)
t_dispatch_broken_broken_la_SOURCES = t/dispatch/broken/broken.c
t_dispatch_broken_broken_la_LDFLAGS = $(DISPATCH_PLUGIN_FLAGS)
t_dispatch_libfixture_la_SOURCES = t/dispatch/fixture.c t/dispatch/fixture.h
t_dispatch_libfixture_la_CPPFLAGS = $(TEST_CPPFLAGS)
t_dispatch_libfixture_la_LIBADD = t/lib/libtap.la -lm

check_PROGRAMS += t/dispatch/placement.t t/dispatch/random.t t/dispatch/sessions.t
TESTS += t/dispatch/placement.t t/dispatch/plugins.t t/dispatch/random.t t/dispatch/sessions.t
EXTRA_DIST += t/dispatch/plugins.t

t_dispatch_placement_t_SOURCES = t/dispatch/placement.c
t_dispatch_placement_t_CPPFLAGS = $(TEST_CPPFLAGS)
t_dispatch_placement_t_LDADD = t/dispatch/libfixture.la libshunt.la
t_dispatch_random_t_SOURCES = t/dispatch/random.c
t_dispatch_random_t_CPPFLAGS = $(TEST_CPPFLAGS) -I$(top_srcdir)/core
t_dispatch_random_t_LDADD = t/dispatch/libfixture.la libcore.la
t_dispatch_sessions_t_SOURCES = t/dispatch/sessions.c
t_dispatch_sessions_t_CPPFLAGS = $(TEST_CPPFLAGS)
t_dispatch_sessions_t_LDADD = t/dispatch/libfixture.la libcore.la
t_dispatch_sessions_t_LDFLAGS = -Wl,--wrap=malloc,--wrap=calloc,--wrap=reallocarray

check_PROGRAMS += t/dispatch/variants.t
TESTS += t/dispatch/variants.t
t_dispatch_variants_t_SOURCES = t/dispatch/variants.c
t_dispatch_variants_t_CPPFLAGS = $(TEST_CPPFLAGS)
t_dispatch_variants_t_LDADD = t/dispatch/libfixture.la libshunt.la

check_PROGRAMS += t/dispatch/control.t
TESTS += t/dispatch/control.t t/dispatch/flow.t
EXTRA_DIST += t/dispatch/flow.py t/dispatch/flow.t
t_dispatch_control_t_SOURCES = t/dispatch/control.c
t_dispatch_control_t_CPPFLAGS = $(TEST_CPPFLAGS) -I$(top_srcdir)/core
t_dispatch_control_t_LDADD = t/dispatch/libfixture.la libcore.la

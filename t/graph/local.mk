check_LTLIBRARIES += t/graph/libsketch.la
t_graph_libsketch_la_SOURCES = t/graph/sketch.c t/graph/sketch.h
t_graph_libsketch_la_CPPFLAGS = $(CORE_CPPFLAGS) -I$(top_srcdir)/t

graph_tests = t/graph/dims.t t/graph/family.t t/graph/fold.t t/graph/rules.t
graph_test_libraries = t/graph/libsketch.la libcore.la t/lib/libtap.la
check_PROGRAMS += $(graph_tests)
TESTS += $(graph_tests) t/graph/ops-page.t
EXTRA_DIST += t/graph/ops-page.t doc/ops.md

t_graph_dims_t_SOURCES = t/graph/dims.c
t_graph_dims_t_CPPFLAGS = $(CORE_CPPFLAGS) -I$(top_srcdir)/t
t_graph_dims_t_LDADD = $(graph_test_libraries)

t_graph_family_t_SOURCES = t/graph/family.c
t_graph_family_t_CPPFLAGS = $(CORE_CPPFLAGS) -I$(top_srcdir)/t
t_graph_family_t_LDADD = $(graph_test_libraries)

t_graph_fold_t_SOURCES = t/graph/fold.c
t_graph_fold_t_CPPFLAGS = $(CORE_CPPFLAGS) -I$(top_srcdir)/t
t_graph_fold_t_LDADD = $(graph_test_libraries)

t_graph_rules_t_SOURCES = t/graph/rules.c
t_graph_rules_t_CPPFLAGS = $(CORE_CPPFLAGS) -I$(top_srcdir)/t
t_graph_rules_t_LDADD = $(graph_test_libraries)

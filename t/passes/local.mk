check_LTLIBRARIES += t/passes/librig.la
t_passes_librig_la_SOURCES = t/passes/rig.c t/passes/rig.h
t_passes_librig_la_CPPFLAGS = $(CORE_CPPFLAGS) -I$(top_srcdir)/t

passes_tests = t/passes/attention.t t/passes/decompose.t t/passes/fold.t t/passes/precision.t \
	t/passes/recognise.t
check_PROGRAMS += $(passes_tests)
TESTS += $(passes_tests)

t_passes_attention_t_SOURCES = t/passes/attention.c
t_passes_attention_t_CPPFLAGS = $(CORE_CPPFLAGS) -I$(top_srcdir)/t
t_passes_attention_t_LDADD = t/passes/librig.la libcore.la t/lib/libtap.la

t_passes_decompose_t_SOURCES = t/passes/decompose.c
t_passes_decompose_t_CPPFLAGS = $(CORE_CPPFLAGS) -I$(top_srcdir)/t
t_passes_decompose_t_LDADD = t/passes/librig.la libcore.la t/lib/libtap.la

t_passes_fold_t_SOURCES = t/passes/fold.c
t_passes_fold_t_CPPFLAGS = $(CORE_CPPFLAGS) -I$(top_srcdir)/t
t_passes_fold_t_LDADD = t/passes/librig.la libcore.la t/lib/libtap.la

t_passes_precision_t_SOURCES = t/passes/precision.c
t_passes_precision_t_CPPFLAGS = $(CORE_CPPFLAGS) -I$(top_srcdir)/t
t_passes_precision_t_LDADD = t/passes/librig.la libcore.la t/lib/libtap.la

t_passes_recognise_t_SOURCES = t/passes/recognise.c
t_passes_recognise_t_CPPFLAGS = $(CORE_CPPFLAGS) -I$(top_srcdir)/t
t_passes_recognise_t_LDADD = t/passes/librig.la libcore.la t/lib/libtap.la

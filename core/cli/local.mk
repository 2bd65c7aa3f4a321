bin_PROGRAMS += core/cli/shunt
core_cli_shunt_CPPFLAGS = $(APP_CPPFLAGS) $(JANSSON_CFLAGS)
core_cli_shunt_LDADD = libshunt.la $(JANSSON_LIBS) -lm
core_cli_shunt_SOURCES = core/cli/bench.c core/cli/case.c core/cli/case.h core/cli/command.h \
	core/cli/compare.c core/cli/config.c core/cli/devices.c core/cli/dot.c core/cli/job.c \
	core/cli/job.h core/cli/main.c core/cli/npy.c core/cli/ops.c core/cli/plan.c \
	core/cli/print.c core/cli/print.h core/cli/request.c core/cli/run.c core/cli/tensor.c \
	core/cli/tensor.h core/cli/tensorproto.c core/cli/test.c

# The launcher at the top of the build tree, which is never installed.
noinst_SCRIPTS = shunt
CLEANFILES += shunt
EXTRA_DIST += core/cli/uninstalled.sh

shunt: core/cli/uninstalled.sh | core/cli/shunt$(EXEEXT)
	$(AM_V_GEN)$(INSTALL_SCRIPT) $< $@

pkginclude_HEADERS = core/include/shunt/graph.h core/include/shunt/inspect.h \
	core/include/shunt/shunt.h
pkgconfig_DATA = core/shunt.pc

# The library's code is also an archive, so that tests can reach its inner functions.
CORE_CPPFLAGS = $(APP_CPPFLAGS) -I$(top_srcdir)/core $(INIH_CFLAGS) \
	-DSHUNT_PLUGINDIR='"$(plugindir)"' -DSHUNT_SYSCONFDIR='"$(sysconfdir)"'
noinst_LTLIBRARIES += libcore.la
libcore_la_CPPFLAGS = $(CORE_CPPFLAGS)
libcore_la_LIBADD = $(INIH_LIBS) -lm
libcore_la_SOURCES = core/graph/arena.c core/graph/arena.h core/graph/error.c core/graph/error.h

lib_LTLIBRARIES += libshunt.la
libshunt_la_SOURCES =
libshunt_la_LIBADD = libcore.la
libshunt_la_LDFLAGS = -version-info 1:1:1 -Wl,-z,defs -Wl,-z,nodelete \
	-Wl,--version-script=$(top_srcdir)/core/libshunt.sym
EXTRA_libshunt_la_DEPENDENCIES = core/libshunt.sym
EXTRA_DIST += core/libshunt.sym

pkginclude_HEADERS += plugin-api/include/shunt/half.h plugin-api/include/shunt/ops.h \
	plugin-api/include/shunt/plugin.h plugin-api/include/shunt/types.h
pkgconfig_DATA += plugin-api/shunt-plugin.pc

aclocaldir = $(datadir)/aclocal
dist_aclocal_DATA = m4/shunt.m4

# A package of its own, built against the installed headers.
EXTRA_DIST += plugin-api/example/Makefile.am plugin-api/example/README.md \
	plugin-api/example/configure.ac plugin-api/example/example.c

noinst_LTLIBRARIES += libkit.la
libkit_la_CPPFLAGS = $(KIT_CPPFLAGS)
libkit_la_LIBADD = -lm
libkit_la_SOURCES = plugin-api/kit/program.h plugin-api/kit/kernel.h

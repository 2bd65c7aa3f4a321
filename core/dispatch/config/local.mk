libcore_la_SOURCES += core/dispatch/config/cache.c core/dispatch/config/cache.h \
	core/dispatch/config/config.c core/dispatch/config/config.h core/dispatch/config/entry.h \
	core/dispatch/config/file.c core/dispatch/config/keys.c core/dispatch/config/settings.c \
	core/dispatch/config/values.c

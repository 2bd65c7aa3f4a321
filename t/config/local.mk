check_PROGRAMS += t/config/cache.t t/config/config.t
TESTS += t/config/cache.t t/config/config.t

t_config_cache_t_SOURCES = t/config/cache.c
t_config_cache_t_CPPFLAGS = $(CORE_CPPFLAGS) -I$(top_srcdir)/t
t_config_cache_t_LDADD = libcore.la t/lib/libtap.la

t_config_config_t_SOURCES = t/config/config.c
t_config_config_t_CPPFLAGS = $(CORE_CPPFLAGS) -I$(top_srcdir)/t
t_config_config_t_LDADD = libcore.la t/lib/libtap.la

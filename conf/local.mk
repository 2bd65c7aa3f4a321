pkgsysconfdir = $(sysconfdir)/shunt
dist_pkgsysconf_DATA = conf/shunt.conf

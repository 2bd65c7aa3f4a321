pkgsysconfdir = $(sysconfdir)/shunt
dist_pkgsysconf_DATA = conf/shunt.conf

deploymentsdir = $(docdir)/deployments
dist_deployments_DATA = conf/examples/cpu-only.conf conf/examples/gpu-strict.conf \
	conf/examples/mixed-fleet.conf conf/examples/two-gpus.conf

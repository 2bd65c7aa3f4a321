pkginclude_HEADERS += plugin-api/include/shunt/half.h plugin-api/include/shunt/ops.h \
	plugin-api/include/shunt/plugin.h plugin-api/include/shunt/types.h

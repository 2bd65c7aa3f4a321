libkit_la_SOURCES += \
	plugin-api/kit/emit/chain.c \
	plugin-api/kit/emit/chain.h \
	plugin-api/kit/emit/expression.c \
	plugin-api/kit/emit/writer.c \
	plugin-api/kit/emit/writer.h

KERNELS += \
	plugin-api/kit/emit/portable.kit

libkit_la_SOURCES += \
	plugin-api/kit/emit/attention.c \
	plugin-api/kit/emit/blocks.c \
	plugin-api/kit/emit/chain.c \
	plugin-api/kit/emit/chain.h \
	plugin-api/kit/emit/expression.c \
	plugin-api/kit/emit/generate.c \
	plugin-api/kit/emit/generate.h \
	plugin-api/kit/emit/integers.c \
	plugin-api/kit/emit/node.c \
	plugin-api/kit/emit/product.c \
	plugin-api/kit/emit/rows.c \
	plugin-api/kit/emit/sequence.c \
	plugin-api/kit/emit/sequence.h \
	plugin-api/kit/emit/stream.c \
	plugin-api/kit/emit/tiles.c \
	plugin-api/kit/emit/tune.c \
	plugin-api/kit/emit/tune.h \
	plugin-api/kit/emit/units.c \
	plugin-api/kit/emit/units.h \
	plugin-api/kit/emit/window.c \
	plugin-api/kit/emit/writer.c \
	plugin-api/kit/emit/writer.h

KERNELS += \
	plugin-api/kit/emit/attention.kit \
	plugin-api/kit/emit/attention_any.kit \
	plugin-api/kit/emit/attention_common.kit \
	plugin-api/kit/emit/attention_held.kit \
	plugin-api/kit/emit/attention_merge.kit \
	plugin-api/kit/emit/attention_parts.kit \
	plugin-api/kit/emit/attention_tiles.kit \
	plugin-api/kit/emit/blocks.kit \
	plugin-api/kit/emit/integers.kit \
	plugin-api/kit/emit/map.kit \
	plugin-api/kit/emit/node.kit \
	plugin-api/kit/emit/portable.kit \
	plugin-api/kit/emit/product.kit \
	plugin-api/kit/emit/rows.kit \
	plugin-api/kit/emit/stream.kit \
	plugin-api/kit/emit/units.kit \
	plugin-api/kit/emit/window.kit

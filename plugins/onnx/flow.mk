# Control flow, sequences, and ops whose sizes depend on data.
plugins_onnx_la_SOURCES += \
	plugins/onnx/loop.c \
	plugins/onnx/loop.h \
	plugins/onnx/ports.c \
	plugins/onnx/ports.h \
	plugins/onnx/sequence.h \
	plugins/onnx/ops/recurrent.c \
	plugins/onnx/ops/selection.c \
	plugins/onnx/ops/sequence.c

CPU_KERNELS = \
	plugins/cpu/kernels/decode.c \
	plugins/cpu/kernels/elementwise.c \
	plugins/cpu/kernels/functions.h \
	plugins/cpu/kernels/isa.h \
	plugins/cpu/kernels/kernels.h \
	plugins/cpu/kernels/multiply.c \
	plugins/cpu/kernels/rescale.c \
	plugins/cpu/kernels/rows.c \
	plugins/cpu/kernels/stages.c \
	plugins/cpu/kernels/table.c \
	plugins/cpu/kernels/transforms.c \
	plugins/cpu/kernels/vector.h \
	plugins/cpu/kernels/window.c

CPU_BYTE_KERNELS = \
	plugins/cpu/kernels/blocks.c \
	plugins/cpu/kernels/bytes.c \
	plugins/cpu/kernels/bytes.h \
	plugins/cpu/kernels/codes.h \
	plugins/cpu/kernels/dots.h \
	plugins/cpu/kernels/taps.c

# Kernels and the interpreter use one scratch block for values of every type.
CPU_CFLAGS = $(AM_CFLAGS) -fno-strict-aliasing
CPU_AVX2_CFLAGS = $(CPU_CFLAGS) -mavx2 -mfma -mf16c

if BUILD_CPU
plugin_LTLIBRARIES += plugins/cpu.la
plugins_cpu_la_CPPFLAGS = $(KIT_CPPFLAGS)
plugins_cpu_la_CFLAGS = $(CPU_CFLAGS)
plugins_cpu_la_LDFLAGS = $(PLUGIN_FLAGS)
plugins_cpu_la_LIBADD = libkit.la plugins/cpu/libbaseline.la -lm
plugins_cpu_la_SOURCES = \
	plugins/cpu/access.c \
	plugins/cpu/access.h \
	plugins/cpu/apply.c \
	plugins/cpu/attention.c \
	plugins/cpu/binding.h \
	plugins/cpu/blocked.c \
	plugins/cpu/chain.c \
	plugins/cpu/chain.h \
	plugins/cpu/convert.c \
	plugins/cpu/decode.c \
	plugins/cpu/epilogue.c \
	plugins/cpu/image.c \
	plugins/cpu/image.h \
	plugins/cpu/integer-depthwise.c \
	plugins/cpu/integer-product.c \
	plugins/cpu/integer-weights.c \
	plugins/cpu/integers.h \
	plugins/cpu/interpret.c \
	plugins/cpu/node.c \
	plugins/cpu/norm.c \
	plugins/cpu/pattern.h \
	plugins/cpu/pipeline.c \
	plugins/cpu/pipeline.h \
	plugins/cpu/plugin.c \
	plugins/cpu/problem.c \
	plugins/cpu/problem.h \
	plugins/cpu/product.c \
	plugins/cpu/program.c \
	plugins/cpu/program.h \
	plugins/cpu/rescale.c \
	plugins/cpu/run.c \
	plugins/cpu/slices.c \
	plugins/cpu/slices.h \
	plugins/cpu/values.h \
	plugins/cpu/weights.c \
	plugins/cpu/winograd.c \
	plugins/cpu/workers.c \
	plugins/cpu/workers.h

noinst_LTLIBRARIES += plugins/cpu/libbaseline.la
plugins_cpu_libbaseline_la_SOURCES = $(CPU_KERNELS) $(CPU_BYTE_KERNELS)
plugins_cpu_libbaseline_la_CFLAGS = -DCPU_ISA=baseline $(CPU_CFLAGS) -ffp-contract=fast

if HOST_X86_64
noinst_LTLIBRARIES += plugins/cpu/libavx2.la plugins/cpu/libavx512.la plugins/cpu/libvnni.la
plugins_cpu_la_LIBADD += plugins/cpu/libavx2.la plugins/cpu/libavx512.la plugins/cpu/libvnni.la
plugins_cpu_libavx2_la_SOURCES = $(CPU_KERNELS) $(CPU_BYTE_KERNELS)
plugins_cpu_libavx2_la_CFLAGS = -DCPU_ISA=avx2 $(CPU_AVX2_CFLAGS)
plugins_cpu_libavx512_la_SOURCES = $(CPU_KERNELS)
plugins_cpu_libavx512_la_CFLAGS = -DCPU_ISA=avx512 $(CPU_AVX2_CFLAGS) -mavx512f
plugins_cpu_libvnni_la_SOURCES = $(CPU_BYTE_KERNELS)
plugins_cpu_libvnni_la_CFLAGS = -DCPU_ISA=vnni $(CPU_AVX2_CFLAGS) -mavx512f -mavx512bw -mavx512vnni
endif
endif

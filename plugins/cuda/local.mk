KERNELS += plugins/cuda/dialect.cu plugins/cuda/kernels/attention.cu \
	plugins/cuda/kernels/attention_mma.cu plugins/cuda/kernels/attention_wgmma.cu \
	plugins/cuda/kernels/direct.cu plugins/cuda/kernels/direct_row.cu \
	plugins/cuda/kernels/direct_weights.cu \
	plugins/cuda/kernels/gemm_gather.cu plugins/cuda/kernels/gemm_mma.cu \
	plugins/cuda/kernels/gemm_pack.cu plugins/cuda/kernels/gemm_tile.cu \
	plugins/cuda/kernels/gemm_wgmma.cu plugins/cuda/kernels/hopper.cu \
	plugins/cuda/kernels/tensor_core.cu

if BUILD_CUDA
plugin_LTLIBRARIES += plugins/cuda.la
plugins_cuda_la_SOURCES =
plugins_cuda_la_LDFLAGS = $(PLUGIN_FLAGS)
plugins_cuda_la_LIBADD = libcudaplugin.la $(CUDA_LIBS)

# An archive, so that a test can link the same code with a part replaced.
noinst_LTLIBRARIES += libcudaplugin.la
libcudaplugin_la_CPPFLAGS = $(KIT_CPPFLAGS) $(CUDA_CFLAGS)
libcudaplugin_la_LIBADD = libkit.la
libcudaplugin_la_SOURCES = plugins/cuda/attention.c plugins/cuda/binding.c plugins/cuda/binding.h \
	plugins/cuda/build.c plugins/cuda/call.c plugins/cuda/call.h plugins/cuda/device.c \
	plugins/cuda/device.h plugins/cuda/driver.c plugins/cuda/driver.h plugins/cuda/gemm.c \
	plugins/cuda/direct.c plugins/cuda/gemm.h plugins/cuda/gemm_operands.c plugins/cuda/gemm_tiles.c \
	plugins/cuda/gemm_weights.c plugins/cuda/plugin.c plugins/cuda/program.c \
	plugins/cuda/program.h plugins/cuda/tune.c
endif

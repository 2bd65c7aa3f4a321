EXTRA_DIST += t/cuda/kernels.t t/cuda/tiles.t t/cuda/tiles-mma.t

if BUILD_CUDA
check_LTLIBRARIES += t/cuda/driver/libcuda.la
t_cuda_driver_libcuda_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CFLAGS)
t_cuda_driver_libcuda_la_LDFLAGS = -version-info 1 -rpath /nowhere
t_cuda_driver_libcuda_la_SOURCES = t/cuda/idle_driver.c

check_LTLIBRARIES += t/devices/each_tile/cuda.la
t_devices_each_tile_cuda_la_CPPFLAGS = $(KIT_CPPFLAGS) $(TEST_CPPFLAGS) -I$(top_srcdir) $(CUDA_CFLAGS)
t_devices_each_tile_cuda_la_LDFLAGS = $(PLUGIN_FLAGS) -rpath /nowhere -Wl,--wrap=gemm_choose_tiles
t_devices_each_tile_cuda_la_LIBADD = libcudaplugin.la $(CUDA_LIBS)
t_devices_each_tile_cuda_la_SOURCES = t/cuda/each_tile.c

check_PROGRAMS += t/cuda/replay.t
t_cuda_replay_t_CPPFLAGS = $(GPU_TEST_CPPFLAGS) $(CUDA_CFLAGS)
t_cuda_replay_t_LDADD = t/lib/libtap.la core/cli/libcommand.la
t_cuda_replay_t_SOURCES = t/cuda/replay.c $(GPU_TEST_FILES)

TESTS += t/cuda/kernels.t t/cuda/replay.t t/cuda/tiles.t t/cuda/tiles-mma.t
endif

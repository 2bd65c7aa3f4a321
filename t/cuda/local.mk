if BUILD_CUDA
check_LTLIBRARIES += t/cuda/driver/libcuda.la
t_cuda_driver_libcuda_la_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CFLAGS)
t_cuda_driver_libcuda_la_LDFLAGS = -version-info 1 -rpath /nowhere
t_cuda_driver_libcuda_la_SOURCES = t/cuda/idle_driver.c
endif

# SHUNT_CHECK_CUDA
# Finds the CUDA Toolkit's headers and NVRTC, and sets CUDA_CFLAGS and CUDA_LIBS, or $missing.
# The driver is opened at run time, so building needs none.
AC_DEFUN([SHUNT_CHECK_CUDA], [
AC_ARG_VAR([CUDA_HOME], [the CUDA Toolkit's folder @<:@/usr/local/cuda@:>@])
: "${CUDA_HOME:=/usr/local/cuda}"
AS_IF([test -d "$CUDA_HOME/include"], [
    CUDA_CFLAGS="-isystem $CUDA_HOME/include"
    CUDA_LIBS="-L$CUDA_HOME/lib64"
    CUDA_RPATH="-R$CUDA_HOME/lib64"
])
CUDA_LIBS="$CUDA_LIBS -lnvrtc"
saved_CPPFLAGS=$CPPFLAGS saved_LIBS=$LIBS
CPPFLAGS="$CPPFLAGS $CUDA_CFLAGS" LIBS="$CUDA_LIBS $LIBS"
AC_MSG_CHECKING([for the CUDA Toolkit])
AC_LINK_IFELSE([AC_LANG_PROGRAM([[
#include <cuda.h>
#include <nvrtc.h>
#if CUDA_VERSION < 12030
#error too old
#endif
]], [[int major, minor; return nvrtcVersion(&major, &minor);]])],
    [AC_MSG_RESULT([yes])],
    [AC_MSG_RESULT([no])
     missing="the CUDA Toolkit 12.3 or later (set CUDA_HOME)"])
CPPFLAGS=$saved_CPPFLAGS LIBS=$saved_LIBS
AC_SUBST([CUDA_CFLAGS])
AC_SUBST([CUDA_LIBS], ["$CUDA_LIBS $CUDA_RPATH"])
])

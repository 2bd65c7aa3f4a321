AC_PREREQ([2.69])
AC_INIT([shunt], [0.3.0])
AC_CONFIG_SRCDIR([core/include/shunt/shunt.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

# Every check ends with "rm -f core ...", for a core dump. Here that name is a folder.
rm() {
    test "$1 $2" != "-f core" || { shift 2; set -- -f "$@"; }
    command rm "$@"
}

AC_PROG_CC
AC_PROG_AWK
AM_PROG_AR
LT_INIT([disable-static dlopen])
PKG_PROG_PKG_CONFIG
PKG_INSTALLDIR
AC_CHECK_PROGS([LOWDOWN], [lowdown])
AM_CONDITIONAL([HAVE_LOWDOWN], [test -n "$LOWDOWN"])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
WARNING_CFLAGS="-Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes"
WARNING_CFLAGS="$WARNING_CFLAGS -Wformat=2 -Wundef -Wvla"
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])
AC_SUBST([WARNING_CFLAGS])

AC_SUBST([plugindir], ['${libdir}/shunt/1'])

PKG_CHECK_MODULES([INIH], [inih])
PKG_CHECK_MODULES([JANSSON], [jansson])
AC_CHECK_HEADER([xxhash.h], [], [AC_MSG_ERROR([xxhash.h is missing: install libxxhash-dev])])
AC_SEARCH_LIBS([dlopen], [dl])

SHUNT_OPTIONAL_PLUGIN([onnx], [
    AC_CHECK_HEADER([pb_decode.h], [], [missing="nanopb (libnanopb-dev)"])
    AC_CHECK_LIB([protobuf-nanopb], [pb_decode_tag], [:], [missing="nanopb (libnanopb-dev)"])
])
SHUNT_OPTIONAL_PLUGIN([pte], [])
SHUNT_OPTIONAL_PLUGIN([cpu], [])
AC_CHECK_DECL([__x86_64__])
AM_CONDITIONAL([HOST_X86_64], [test "$ac_cv_have_decl___x86_64__" = yes])
SHUNT_OPTIONAL_PLUGIN([cuda], [SHUNT_CHECK_CUDA])
SHUNT_OPTIONAL_PLUGIN([vulkan], [SHUNT_CHECK_VULKAN])
SHUNT_OPTIONAL_PLUGIN([opencl], [
    PKG_CHECK_MODULES([OPENCL], [OpenCL], [], [missing="the OpenCL loader (ocl-icd-opencl-dev)"])
])
SHUNT_CHECK_PYTHON

AC_CONFIG_FILES([Makefile core/shunt.pc plugin-api/shunt-kit.pc plugin-api/shunt-plugin.pc])
AC_OUTPUT

AS_ECHO(["
$PACKAGE_STRING will be installed under $prefix, with these plugins:
  reference: yes$shunt_summary
The Python package is built, for tests and for pip: $have_python
"])
AS_IF([test -z "$LOWDOWN"], [AC_MSG_WARN([lowdown is missing, so no man pages will be made])])

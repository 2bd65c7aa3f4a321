AC_PREREQ([2.69])
AC_INIT([shunt-example], [1.0])
AC_CONFIG_SRCDIR([example.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AM_INIT_AUTOMAKE([foreign -Wall])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])
SHUNT_INIT_PLUGIN

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

# SHUNT_OPTIONAL_PLUGIN(NAME, CHECKS)
# Gives a plugin --enable-NAME and the conditional BUILD_NAME. CHECKS sets $missing to what the
# plugin lacks, which is an error if the plugin was asked for. It may set $found to a note for
# the summary.
AC_DEFUN([SHUNT_OPTIONAL_PLUGIN], [
AC_ARG_ENABLE([$1], [AS_HELP_STRING([--enable-$1], [build the $1 plugin @<:@default=auto@:>@])],
    [], [enable_$1=auto])
missing= found=
AS_IF([test "$enable_$1" != no], [$2])
AS_IF([test "$enable_$1" = no], [verdict="no (disabled)"],
    [test -z "$missing"], [verdict=yes],
    [test "$enable_$1" = yes], [AC_MSG_ERROR([the $1 plugin needs $missing])],
    [verdict="no (needs $missing)"])
AM_CONDITIONAL([BUILD_]m4_toupper([$1]), [test "$verdict" = yes])
shunt_summary="$shunt_summary
  $1: $verdict${found:+ ($found)}"
])

# SHUNT_INIT_PLUGIN
# For a package that builds a shunt plugin with Libtool. Sets SHUNT_PLUGIN_CFLAGS,
# SHUNT_PLUGIN_LDFLAGS, and shuntplugindir: where shunt looks, unless --with-shunt-plugindir says
# otherwise.
AC_DEFUN([SHUNT_INIT_PLUGIN], [
PKG_CHECK_MODULES([SHUNT_PLUGIN], [shunt-plugin])
AC_ARG_WITH([shunt-plugindir],
    [AS_HELP_STRING([--with-shunt-plugindir=DIR], [install the plugin in DIR])],
    [shuntplugindir=$withval],
    [shuntplugindir=$($PKG_CONFIG --variable=plugindir shunt-plugin)])
AC_SUBST([shuntplugindir])
AC_SUBST([SHUNT_PLUGIN_LDFLAGS],
    ["-module -avoid-version -shared -export-symbols-regex shunt_plugin_entry"])
])

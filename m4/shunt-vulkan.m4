# SHUNT_CHECK_VULKAN
# Finds the Vulkan headers, the loader and glslang, and sets VULKAN_CFLAGS and VULKAN_LIBS and
# $found, or $missing. Defines HAVE_COOPERATIVE_MATRIX if the headers and glslang both know them,
# and likewise HAVE_MATRIX_REDUCTIONS.
AC_DEFUN([SHUNT_CHECK_VULKAN], [
AC_ARG_WITH([vulkan], [AS_HELP_STRING([--with-vulkan=PREFIX],
    [take the Vulkan headers and glslang from PREFIX, before the system's])])
VULKAN_CFLAGS= vulkan_folders= vulkan_rpath=
AS_CASE([$with_vulkan], [""|yes|no], [], [
    AS_IF([test ! -d "$with_vulkan/include"], [AC_MSG_ERROR([$with_vulkan has no include folder])])
    VULKAN_CFLAGS="-isystem $with_vulkan/include"
    vulkan_folders="-L$with_vulkan/lib -Wl,-rpath-link,$with_vulkan/lib"
    vulkan_rpath="-R$with_vulkan/lib"
])
saved_CPPFLAGS=$CPPFLAGS saved_LIBS=$LIBS
CPPFLAGS="$CPPFLAGS $VULKAN_CFLAGS"

dnl How glslang is cut into libraries depends on its version, and on whether they are shared.
AC_MSG_CHECKING([for the Vulkan loader and glslang])
missing="the Vulkan loader and glslang 12 or later (libvulkan-dev, glslang-dev, spirv-tools)"
glslang_parts="-lglslang -lMachineIndependent -lGenericCodeGen -lOSDependent"
glslang_tools="-lSPIRV-Tools-opt -lSPIRV-Tools -lstdc++"
for glslang_libs in "-lglslang" "-lSPIRV -lglslang" "-lSPIRV $glslang_parts $glslang_tools" \
    "-lSPIRV $glslang_parts -lOGLCompiler $glslang_tools"; do
    VULKAN_LIBS="$vulkan_folders -lvulkan -lglslang-default-resource-limits $glslang_libs -lm"
    LIBS="$VULKAN_LIBS $saved_LIBS"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[
#include <stddef.h>
#include <glslang/Include/glslang_c_interface.h>
#include <glslang/Public/resource_limits_c.h>
#include <vulkan/vulkan.h>
]], [[
glslang_program_SPIRV_generate(glslang_program_create(), GLSLANG_STAGE_COMPUTE);
return !glslang_default_resource() || vkEnumerateInstanceVersion(NULL);
]])], [missing=; break])
done
AS_IF([test -n "$missing"], [AC_MSG_RESULT([no])], [
    AC_MSG_RESULT([yes])
    AC_COMPUTE_INT([vulkan_headers], [VK_HEADER_VERSION], [#include <vulkan/vulkan.h>])
    AC_COMPUTE_INT([glslang_major], [GLSLANG_VERSION_MAJOR], [#include <glslang/build_info.h>])
    found="headers $vulkan_headers, glslang $glslang_major"
    AS_IF([test "$vulkan_headers" -ge 255 && test "$glslang_major" -ge 13], [
        VULKAN_CFLAGS="$VULKAN_CFLAGS -DHAVE_COOPERATIVE_MATRIX"
        found="$found, with cooperative matrices"
    ], [found="$found, too old for cooperative matrices: see --with-vulkan"])
    AS_IF([test "$vulkan_headers" -ge 300 && test "$glslang_major" -ge 16], [
        VULKAN_CFLAGS="$VULKAN_CFLAGS -DHAVE_MATRIX_REDUCTIONS"
        found="$found and their reductions"
    ])
])
CPPFLAGS=$saved_CPPFLAGS LIBS=$saved_LIBS
AC_SUBST([VULKAN_CFLAGS])
AC_SUBST([VULKAN_LIBS], ["$VULKAN_LIBS $vulkan_rpath"])
])

#include "lib/base/error.h"

#include <errno.h>

GQuark vt_error_quark(void)
{
    return g_quark_from_static_string("vtrace");
}

bool vt_fail(GError **error, enum vt_error_code code, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_propagate_error(error, g_error_new_valist(VT_ERROR, code, format, args));
    va_end(args);
    return false;
}

bool vt_fail_errno(GError **error, const char *format, ...)
{
    int cause = errno;
    va_list args;

    va_start(args, format);
    g_autofree char *what = g_strdup_vprintf(format, args);
    va_end(args);
    vt_fail(error, VT_ERROR_FAILED, "%s: %s", what, g_strerror(cause));
    errno = cause;
    errno = cause;
    return false;
}

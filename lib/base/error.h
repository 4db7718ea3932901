/*
 * Errors are GErrors in one domain. A message names the thing, the cause and, where there is one,
 * the fix. It starts in lower case and has no final full stop, since callers prefix it.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define VT_ERROR (vt_error_quark())

enum vt_error_code {
    VT_ERROR_FAILED,
    VT_ERROR_USAGE,       /* the command line is wrong */
    VT_ERROR_CORRUPT,     /* an input file breaks its format */
    VT_ERROR_LIMIT,       /* input or output is past a stated limit */
    VT_ERROR_UNSUPPORTED, /* this machine, user or target cannot do it */
};

GQuark vt_error_quark(void);

/* Both set @error and return false. The second appends the text of errno, and keeps errno. */
bool vt_fail(GError **error, enum vt_error_code code, const char *format, ...) G_GNUC_PRINTF(3, 4);
bool vt_fail_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

/* Whether process @pid can be traced at all, found out without touching it. */
bool vt_attach_check(pid_t pid, GError **error);

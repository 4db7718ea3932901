/* Finds out, without trying them, whether a seccomp filter lets through the calls that tracing
 * makes. */
#pragma once

#include <linux/filter.h>
#include <sys/types.h>

#include "lib/base/error.h"

#define VT_SECCOMP_FORBIDS "its seccomp filter forbids system calls that tracing makes"

/* Whether @filter allows each of them whatever its arguments are. Some are needed only to follow
 * pointers. */
bool vt_seccomp_allows(const struct sock_filter *filter, size_t length, bool follows_pointers);

/* Checks the filters that the stopped thread @tid has, given its vt_process_status(). */
bool vt_seccomp_check(pid_t tid, GHashTable *status, bool follows_pointers, GError **error);

#pragma once

#include <glib.h>

/* Lets `g_autoptr(name)` declare a `struct name *` that is freed with its scope. */
#define VT_DEFINE_AUTO(name, free)                                                                 \
    typedef struct name name;                                                                      \
    G_DEFINE_AUTOPTR_CLEANUP_FUNC(name, free)

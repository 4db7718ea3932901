#pragma once

#include <glib.h>

/* Holds a GMutex until the end of the scope. */
#define VT_LOCKED(mutex)                                                                           \
    G_GNUC_UNUSED g_autoptr(GMutexLocker) G_PASTE(locker, __LINE__) = g_mutex_locker_new(mutex)

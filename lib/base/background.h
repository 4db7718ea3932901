/* Threads for work that the target does not wait for. */
#pragma once

#include <glib.h>

/* A pool whose threads give way to the target, and to those of vtrace's that it waits for. */
GThreadPool *vt_background_pool_new(GFunc work, void *data, int threads);

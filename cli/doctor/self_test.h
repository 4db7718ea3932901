#pragma once

#include "lib/base/error.h"

/*
 * Has another vtrace record the known path with @source and report on it, and compares the calls
 * with those that the path counts. Returns their number, or 0 with an error.
 */
guint64 vt_self_test(const char *source, GError **error);

/* Answers a thread that has come to code with no translation. The space's lock is held. */
#pragma once

#include "collector/soft/unit.h"

/*
 * Returns the place in the cache at which to go on to @address, with RCX saved and area.target
 * set. With @indirect, later indirect branches find it too. An error means: stop tracing.
 */
uint32_t vt_translate(struct vt_unit *unit, struct vt_regions *regions, pid_t tid, uint64_t address,
                      bool indirect, GError **error);

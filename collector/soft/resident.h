/* Tells the code that a process keeps for life from the libraries that it may unload. */
#pragma once

#include "collector/process.h"

/* Errs on the side of false. */
bool vt_mapping_is_resident(pid_t tid, const struct vt_vma *mapping);

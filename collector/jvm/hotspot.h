/* A running HotSpot, and the protocol by which the JDK's own tools attach to it. */
#pragma once

#include <sys/types.h>

#include "lib/base/error.h"

bool vt_mapped_file_mentions(GMappedFile *file, const char *text);

/* The path, as @pid first saw it, of a file that it maps and whose path holds @part; or NULL. */
char *vt_hotspot_mapped(pid_t pid, const char *part);

/*
 * Has @pid load the agent at @library, and waits until that has described it. A JVM that could
 * mistake the request for anything else is not asked.
 */
bool vt_hotspot_load(pid_t pid, const char *library, const char *options, GError **error);

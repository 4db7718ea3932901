/* The files that the dynamic linker would load for a program, found without running anything. */
#pragma once

#include <glib.h>

/*
 * The real path of the program at @path, or of its interpreter if it is a script, then those of the
 * libraries that it needs or that LD_PRELOAD adds. One that cannot be found is left out.
 */
GPtrArray *vt_program_files(const char *path);

/* The real path of what dlopen() of @name from that program would load, or NULL. */
char *vt_program_find_library(const char *path, const char *name);

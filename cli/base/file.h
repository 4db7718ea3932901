/*
 * A file that a command writes. An earlier one stays in place until the new one is whole. Like a
 * recording, it may hold sampled values, so only its owner can read it.
 */
#pragma once

#include <stdio.h>

#include "lib/base/error.h"

/* Writes the contents to @file. It need not check for errors in writing. */
typedef bool vt_write_fn(FILE *file, void *data, GError **error);

/* "-" is standard output. It refuses to replace a recording. */
bool vt_write_file(const char *path, vt_write_fn *write, void *data, GError **error);

/* What `--filter` names: modules, by path or by a glob of their name, and functions. */
#pragma once

#include "lib/image/image.h"

struct vt_filter;

/* @names ends with NULL, and outlives it. */
struct vt_filter *vt_filter_new(char **names);

bool vt_filter_names_module(const char *name, const char *path);

/* @filter, @image and @function may each be NULL. Any thread may call it. */
bool vt_filter_admits(struct vt_filter *filter, struct vt_image *image,
                      const struct vt_function *function);

/* Fails if some name has admitted nothing. */
bool vt_filter_all_matched(const struct vt_filter *filter, GError **error);

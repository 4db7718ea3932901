/* The `--value` options of one recording. Any thread may resolve them. */
#pragma once

#include "lib/probe/site.h"

/* Each is [MODULE:]WHERE:VALUE[,VALUE]..., and WHERE is a function, FILE:LINE or
 * usdt:PROVIDER:NAME. */
struct vt_specs;

/* @texts ends with NULL. */
struct vt_specs *vt_specs_parse(char *const *texts, GError **error);
void vt_specs_free(struct vt_specs *specs);
VT_DEFINE_AUTO(vt_specs, vt_specs_free)

/* The sites that @specs name in @image, by offset and then kind, one for each pair. The array frees
 * them. */
GPtrArray *vt_specs_resolve(struct vt_specs *specs, struct vt_image *image);

struct vt_java_signature;
struct vt_java_site;

/* Adds what @specs name in a Java method to @site. */
void vt_specs_resolve_java(struct vt_specs *specs, const struct vt_java_signature *method,
                           struct vt_java_site *site);

/* Fails, with the nearest names, if a specification has matched in no image so far. */
bool vt_specs_all_matched(struct vt_specs *specs, GError **error);

/* The same, but one that names a module which has not been seen may still match later. */
bool vt_specs_matched_if_loaded(struct vt_specs *specs, GError **error);

/*
 * Refuses a specification that cannot be right for the program at @path and the libraries that it
 * links, without running it. One that names a module of its own is left for that module to load.
 */
bool vt_specs_check_program(struct vt_specs *specs, const char *path, GError **error);

/* The paths of that program, the libraries that it links, and such modules as can be found. */
GPtrArray *vt_specs_program_files(const struct vt_specs *specs, const char *path);

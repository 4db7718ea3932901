/*
 * Command-line options, from one table that also makes --help.
 *
 * This is getopt_long underneath: GLib's parser refuses `-j2`, and any text that is not in the
 * locale's encoding.
 */
#pragma once

#include "lib/base/error.h"

/* Stores the option's argument, @text, in @target. The option's name is prefixed to @error. */
typedef bool vt_option_fn(const char *text, void *target, GError **error);

vt_option_fn vt_option_flag;    /* bool, set to true */
vt_option_fn vt_option_text;    /* const char *, which points into argv */
vt_option_fn vt_option_texts;   /* an existing GPtrArray, to which each is appended */
vt_option_fn vt_option_count;   /* uint64_t, at least 1 */
vt_option_fn vt_option_time;    /* uint64_t, in nanoseconds */
vt_option_fn vt_option_size;    /* uint64_t, in bytes */
vt_option_fn vt_option_percent; /* double */

/* A table ends with {0}. An entry that has only @help is a heading. */
struct vt_option {
    const char *name; /* without the dashes */
    char letter;      /* or 0 */
    /* Such as "FILE", or NULL for none. One in brackets, "[=full]", may be left out. */
    const char *argument;
    vt_option_fn *parse;
    void *target;
    const char *help;
};

struct vt_usage {
    const char *text;     /* the start of --help: "Usage: ...", a description */
    const char *examples; /* its end, as indented lines */
    const struct vt_option *options;
    const struct vt_option *more_options; /* may be NULL */
    bool takes_command;                   /* options end at the first operand */
};

/*
 * Returns the operands, which end with NULL and point into @argv, or NULL with a VT_ERROR_USAGE.
 * For -h and --help it prints the help and exits.
 */
char **vt_options_parse(const struct vt_usage *usage, int argc, char **argv, GError **error);

/* The index of @text in @choices, which ends with NULL; or -1 with an error that lists them. */
int vt_option_choose(const char *text, const char *const *choices, GError **error);

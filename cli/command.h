/*
 * A subcommand. To add one, define `const struct vt_command vt_NAME_command` and add NAME to
 * `commands` in the folder's meson.build.
 */
#pragma once

#include "lib/base/error.h"

enum vt_exit {
    VT_EXIT_OK,
    VT_EXIT_FAILED,
    VT_EXIT_USAGE,
    VT_EXIT_REGRESSION,
};

struct vt_command {
    const char *name;
    const char *summary; /* one line, for `vtrace --help` */
    /*
     * @argv[0] is the command's name. Returns the exit status. If it sets @error, that is printed,
     * and a status of VT_EXIT_FAILED becomes VT_EXIT_USAGE for a VT_ERROR_USAGE.
     */
    int (*run)(int argc, char **argv, GError **error);
};

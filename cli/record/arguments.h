/* The command line of `vtrace record`. */
#pragma once

#include "cli/base/options.h"
#include "collector/options.h"

#define VT_ATTACH_BUDGET_PERCENT 2

vt_option_fn vt_option_budget; /* double */

struct vt_record_arguments {
    struct vt_record_options options;
    bool strict;
};

/* What it stores lives as long as the process. */
bool vt_record_arguments_parse(struct vt_record_arguments *arguments, int argc, char **argv,
                               GError **error);

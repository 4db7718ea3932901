/* Makes one recording, from start to end. */
#pragma once

#include "collector/options.h"

/* As `env` has them. */
#define VT_STATUS_OWN_FAILURE 125
#define VT_STATUS_CANNOT_RUN 126
#define VT_STATUS_NOT_FOUND 127

struct vt_record_result {
    int status; /* the command's, as a shell gives it; or why it could not run */
    int signal; /* what killed it */

    bool finished; /* the supervisor lived to fill in what follows */
    bool saved;    /* there is a recording at the output path */
    bool lingers;  /* the supervisor stays with the target a while longer */
    bool failed;
    bool exec_failed; /* so @status is already the right one */
    bool cut_short;
    char message[1024]; /* why it failed or was cut short */

    struct vt_writer_totals totals;
    double overhead_percent; /* under a budget */
    uint64_t start_ns;
    uint64_t end_ns; /* of the command, which may have run on untraced */
};

/* Returns false if nothing was started, with result->status set. */
bool vt_record(const struct vt_record_options *options, struct vt_record_result *result,
               GError **error);

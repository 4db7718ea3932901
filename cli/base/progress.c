#include "cli/base/progress.h"

#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

#include "lib/base/lock.h"
#include "lib/base/units.h"

#define QUIET_NS (500 * VT_MS)
#define REDRAW_NS (100 * VT_MS)
#define BAR_WIDTH 24

struct vt_progress {
    GMutex lock;
    const char *label;
    uint64_t next_draw_ns;
    bool drawn;
};

struct vt_progress *vt_progress_new(const char *label)
{
    struct vt_progress *progress = g_new0(struct vt_progress, 1);
    bool terminal = isatty(STDERR_FILENO) && g_strcmp0(g_getenv("TERM"), "dumb");

    progress->label = label;
    progress->next_draw_ns = terminal ? vt_now_ns() + QUIET_NS : UINT64_MAX;
    return progress;
}

void vt_progress_free(struct vt_progress *progress)
{
    if (progress->drawn)
        fputs("\r\033[K", stderr);
    g_mutex_clear(&progress->lock);
    g_free(progress);
}

void vt_progress_set(struct vt_progress *progress, uint64_t done, uint64_t total)
{
    VT_LOCKED(&progress->lock);
    uint64_t now_ns = vt_now_ns();

    if (now_ns < progress->next_draw_ns || !total)
        return;

    double share = MIN((double)done / (double)total, 1);

    fprintf(stderr, "\rvtrace: %s [%-*.*s] %3.0f%%\033[K", progress->label, BAR_WIDTH,
            (int)(share * BAR_WIDTH), "========================", 100 * share);
    progress->next_draw_ns = now_ns + REDRAW_NS;
    progress->drawn = true;
}

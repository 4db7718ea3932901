#include "collector/bpf/links.h"

#include <math.h>
#include <unistd.h>

#include "collector/process.h"
#include "lib/base/lock.h"
#include "lib/base/units.h"

#define MAX_CLOSERS 32

struct link {
    pid_t pid;
    GArray *probes;
    uint32_t window;
    GArray *fds;
};

struct vt_links {
    struct vt_bpf *bpf;
    bool anchors;
    GArray *attached; /* struct link */
    uint32_t last_window;
    GThreadPool *closers;

    GMutex lock;
    unsigned closing;
    uint64_t closed_ns; /* when the last close returned */
};

static void close_link(void *fd, void *data)
{
    struct vt_links *links = data;

    close(GPOINTER_TO_INT(fd));

    VT_LOCKED(&links->lock);

    links->closing--;
    links->closed_ns = vt_now_ns();
}

struct vt_links *vt_links_new(struct vt_bpf *bpf, bool anchors)
{
    struct vt_links *links = g_new0(struct vt_links, 1);

    links->bpf = bpf;
    links->anchors = anchors;
    links->attached = g_array_new(FALSE, FALSE, sizeof(struct link));
    links->closers = g_thread_pool_new(close_link, links, MAX_CLOSERS, FALSE, NULL);
    g_mutex_init(&links->lock);
    return links;
}

void vt_links_free(struct vt_links *links)
{
    vt_links_detach(links);
    g_thread_pool_free(links->closers, FALSE, TRUE);
    g_array_unref(links->attached);
    g_mutex_clear(&links->lock);
    g_free(links);
}

/* A probe that is being closed may still trap, with no program left to count that. */
static uint64_t quiet_since(struct vt_links *links)
{
    VT_LOCKED(&links->lock);

    return vt_bpf_counts_from_first_trap(links->bpf) && !links->closing ? links->closed_ns
                                                                        : UINT64_MAX;
}

void vt_links_attach(struct vt_links *links, pid_t pid, const struct vt_stored_file *file,
                     GArray *probes, double weight)
{
    for (guint i = 0; i < links->attached->len; i++) {
        const struct link *known = &g_array_index(links->attached, struct link, i);

        if (known->pid == pid && known->probes == probes)
            return;
    }
    if (!probes->len)
        return;

    struct link link = {pid, probes, ++links->last_window, g_array_new(FALSE, FALSE, sizeof(int))};
    struct vt_bpf_window window = {quiet_since(links),
                                   (uint32_t)CLAMP(round(weight), 1, UINT16_MAX), links->anchors};

    vt_bpf_set_window(links->bpf, link.window, &window);
    vt_bpf_attach(links->bpf, pid, vt_image_fd(file->image), (struct vt_uprobe *)probes->data,
                  probes->len, link.window, link.fds);
    if (window.quiet_ns == UINT64_MAX) {
        window.quiet_ns = vt_now_ns();
        vt_bpf_set_window(links->bpf, link.window, &window);
    }
    g_array_append_val(links->attached, link);
}

static void detach(struct vt_links *links, guint index)
{
    struct link *link = &g_array_index(links->attached, struct link, index);
    VT_LOCKED(&links->lock);

    vt_bpf_set_window(links->bpf, link->window, NULL);
    links->closing += link->fds->len;
    for (guint i = 0; i < link->fds->len; i++)
        g_thread_pool_push(links->closers, GINT_TO_POINTER(g_array_index(link->fds, int, i)), NULL);
    g_array_unref(link->fds);
    g_array_remove_index_fast(links->attached, index);
}

void vt_links_detach(struct vt_links *links)
{
    while (links->attached->len)
        detach(links, 0);
}

void vt_links_prune(struct vt_links *links)
{
    for (guint i = links->attached->len; i--;) {
        if (vt_process_state(g_array_index(links->attached, struct link, i).pid) == 'X')
            detach(links, i);
    }
}

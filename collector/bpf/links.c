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
    GArray *attachments;
};

struct vt_links {
    struct vt_bpf *bpf;
    bool anchors;
    bool others;
    GArray *attached;  /* struct link */
    uint64_t spell_ns; /* when the first of those was attached, and the cost by then */
    uint64_t spell_cost_ns;
    GThreadPool *closers;

    GMutex lock;
    unsigned closing;
    uint64_t closed_ns; /* when the last close returned */
    double load; /* the share of the time that the last probes took while they were attached */
    uint64_t lingered_ns;
    uint64_t uncounted_ns;
};

static void close_link(void *item, void *data)
{
    g_autofree struct vt_attachment *attachment = item;
    struct vt_links *links = data;
    uint64_t lingered_ns = vt_attachment_close(attachment);
    VT_LOCKED(&links->lock);

    links->lingered_ns = MAX(links->lingered_ns, lingered_ns);
    links->closed_ns = vt_now_ns();
    if (--links->closing)
        return;
    links->uncounted_ns += (uint64_t)(links->load * (double)links->lingered_ns);
    links->lingered_ns = 0;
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

void vt_links_expect_others(struct vt_links *links)
{
    links->others = true;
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

    return vt_bpf_counts_from_first_trap(links->bpf) && !links->closing && !links->others
               ? links->closed_ns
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
    if (!links->attached->len) {
        links->spell_ns = vt_now_ns();
        links->spell_cost_ns = vt_bpf_totals(links->bpf).cost_ns;
    }

    struct link link = {pid, probes, vt_bpf_new_window(links->bpf),
                        g_array_new(FALSE, FALSE, sizeof(struct vt_attachment))};
    struct vt_bpf_window window = {quiet_since(links),
                                   (uint32_t)CLAMP(round(weight), 1, UINT16_MAX), links->anchors};

    vt_bpf_set_window(links->bpf, link.window, &window);
    vt_bpf_attach(links->bpf, pid, vt_image_fd(file->image), (struct vt_uprobe *)probes->data,
                  probes->len, link.window, link.attachments);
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

    links->load = MIN(1, (double)(vt_bpf_totals(links->bpf).cost_ns - links->spell_cost_ns) /
                             (double)(vt_now_ns() - links->spell_ns));
    vt_bpf_set_window(links->bpf, link->window, NULL);
    links->closing += link->attachments->len;
    for (guint i = 0; i < link->attachments->len; i++)
        g_thread_pool_push(links->closers,
                           g_memdup2(&g_array_index(link->attachments, struct vt_attachment, i),
                                     sizeof(struct vt_attachment)),
                           NULL);
    g_array_unref(link->attachments);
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

uint64_t vt_links_cost_ns(struct vt_links *links)
{
    VT_LOCKED(&links->lock);

    return vt_bpf_totals(links->bpf).cost_ns + links->uncounted_ns;
}

bool vt_links_cost_is_pending(struct vt_links *links)
{
    VT_LOCKED(&links->lock);

    return links->closing && !vt_bpf_counts_from_first_trap(links->bpf);
}

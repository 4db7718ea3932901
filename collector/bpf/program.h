/*
 * The BPF program in the kernel, and the uprobes that run it.
 *
 * Linux 6.6 and later attach many uprobes through one link, whose program is in place before the
 * first trap. Older kernels take a perf event for each, and the first and last traps go uncounted.
 */
#pragma once

#include <sys/types.h>

#include "collector/bpf/kernel/wire.h"
#include "lib/base/auto.h"
#include "lib/base/error.h"

struct vt_bpf;

/* The sample's bytes follow @event. */
typedef void vt_bpf_event_fn(const struct vt_bpf_event *event, void *data);

/* Whether this user may load it. The error says what is needed. */
bool vt_bpf_check(GError **error);

struct vt_bpf *vt_bpf_new(vt_bpf_event_fn *on_event, void *data, GError **error);
void vt_bpf_free(struct vt_bpf *bpf);

/* Hands every waiting event to the callback. */
void vt_bpf_drain(struct vt_bpf *bpf);

struct vt_bpf_totals vt_bpf_totals(struct vt_bpf *bpf);

bool vt_bpf_add_site(struct vt_bpf *bpf, uint32_t id, const struct vt_bpf_site *site);

/* An id that no other window has. */
uint32_t vt_bpf_new_window(struct vt_bpf *bpf);

/* A NULL @window ends it. */
void vt_bpf_set_window(struct vt_bpf *bpf, uint32_t id, const struct vt_bpf_window *window);

/* Whether the program runs for every trap, from the moment that a probe is attached. */
bool vt_bpf_counts_from_first_trap(const struct vt_bpf *bpf);

struct vt_uprobe {
    uint64_t file_offset;
    uint64_t semaphore;
    uint32_t site;
    bool refused; /* by the kernel */
};

struct vt_attachment {
    int link;  /* negative, with errno set, if it failed */
    int event; /* or -1 */
};

/* Blocks for tens of milliseconds. Returns for how long its traps outlasted the program. */
uint64_t vt_attachment_close(struct vt_attachment *attachment);

/*
 * Attaches @count probes in the file that @file_fd is open on, for process @pid alone, and appends
 * each struct vt_attachment to @attachments. Marks those that the kernel refuses, and skips them.
 */
void vt_bpf_attach(struct vt_bpf *bpf, pid_t pid, int file_fd, struct vt_uprobe *probes,
                   size_t count, uint32_t window, GArray *attachments);

/* Reports where thread @tid and those that it starts are, about once per ms of CPU time. */
struct vt_attachment vt_bpf_watch_thread(struct vt_bpf *bpf, pid_t tid);

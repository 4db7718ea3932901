/*
 * The uprobes that are attached at the moment. A uprobe costs the same whether or not its hit is
 * sampled, so being sparse means detaching; and since closing one blocks, other threads do that.
 */
#pragma once

#include "collector/bpf/program.h"
#include "lib/image/store.h"

struct vt_links;

/* With @anchors, hits are made ready to be paired with a trace. */
struct vt_links *vt_links_new(struct vt_bpf *bpf, bool anchors);

/* Tells it that other probes may stay on the same instructions while these are detached. */
void vt_links_expect_others(struct vt_links *links);

/* Detaches all, and waits until that is done. */
void vt_links_free(struct vt_links *links);

/* Attaches @probes, an array of struct vt_uprobe in @file, to @pid, unless they already are. */
void vt_links_attach(struct vt_links *links, pid_t pid, const struct vt_stored_file *file,
                     GArray *probes, double weight);

void vt_links_detach(struct vt_links *links);

/* Detaches from processes that have gone. */
void vt_links_prune(struct vt_links *links);

/* What all hits have cost the target, with an estimate for those that came while closing. */
uint64_t vt_links_cost_ns(struct vt_links *links);

/* Whether probes that are closing may yet add much to that. */
bool vt_links_cost_is_pending(struct vt_links *links);

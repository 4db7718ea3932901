/* Evaluates metrics that read no value on any trace: the decoded flow stands in for the probes. */
#pragma once

#include "decoder/flow/profile.h"
#include "decoder/metrics/evaluator.h"

struct vt_metric_replay;

/* Binds @places, which are for a replay, and joins @flow before it runs. */
struct vt_metric_replay *vt_metric_replay_new(struct vt_places *places, struct vt_flow *flow,
                                              struct vt_evaluator *evaluator, GError **error);
void vt_metric_replay_free(struct vt_metric_replay *replay);
VT_DEFINE_AUTO(vt_metric_replay, vt_metric_replay_free)

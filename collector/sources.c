#include "collector/sources.h"

#include "collector/bpf/source.h"
#include "collector/markers.h"
#include "collector/perf/source.h"
#include "collector/soft/source.h"

const struct vt_source_ops *const vt_flow_sources[] = {
    &vt_intel_pt_source,
    &vt_coresight_source,
#ifdef __x86_64__
    &vt_soft_source,
#endif
    NULL,
};

static bool start(struct vt_sources *sources, const struct vt_source_ops *ops,
                  struct vt_session *session, GError **error)
{
    void *state = ops->check(error) ? ops->start(session, error) : NULL;

    if (state) {
        sources->running[sources->count].ops = ops;
        sources->running[sources->count++].state = state;
    }
    return state;
}

/* Hardware that is merely absent is no news. Hardware that cannot be used is. */
static bool start_best(struct vt_sources *sources, struct vt_session *session, GError **error)
{
    g_autofree char *why_not = g_strdup("no trace hardware here");

    for (const struct vt_source_ops *const *ops = vt_flow_sources; *ops; ops++) {
        g_autoptr(GError) failure = NULL;

        sources->kind = (*ops)->source;
        if (sources->kind == VT_SOURCE_SOFT) {
            if (!start(sources, *ops, session, error))
                return false;
            vt_session_notice(session, "%s; tracing in software", why_not);
            return true;
        }
        if (start(sources, *ops, session, &failure)) {
            vt_session_notice(session, "tracing with %s", vt_source_name(sources->kind));
            return true;
        }
        if (!g_str_has_prefix(failure->message, "no ")) {
            g_free(why_not);
            why_not = g_strdup(failure->message);
        }
    }
    return vt_fail(error, VT_ERROR_UNSUPPORTED, "%s; `--source none` can still sample values",
                   why_not);
}

static bool start_flow(struct vt_sources *sources, struct vt_session *session, GError **error)
{
    sources->kind = session->options->source;
    if (session->options->any_source)
        return start_best(sources, session, error);
    for (const struct vt_source_ops *const *ops = vt_flow_sources; *ops; ops++)
        if ((*ops)->source == sources->kind)
            return start(sources, *ops, session, error);
    return sources->kind == VT_SOURCE_NONE ||
           vt_fail(error, VT_ERROR_UNSUPPORTED, "the soft source runs only on x86-64");
}

bool vt_sources_start(struct vt_sources *sources, struct vt_session *session, GError **error)
{
    const struct vt_record_options *options = session->options;
    g_autoptr(GError) failure = NULL;

    if (!start_flow(sources, session, error))
        return false;

    if (options->last_size)
        vt_session_notice(session, "the flight recorder traces every branch, which %s",
                          sources->kind == VT_SOURCE_SOFT
                              ? "in software makes a program about 1.5 to 3 times slower"
                              : "slows a program by a few percent");

    if (sources->kind != VT_SOURCE_SOFT && vt_markers_are_given(options) &&
        !(vt_trigger_source_covers(options, error) &&
          start(sources, &vt_trigger_source, session, error)))
        return false;

    bool needs_probes = vt_options_have_probes(options) || sources->kind == VT_SOURCE_NONE;

    if (sources->kind == VT_SOURCE_SOFT || (!needs_probes && !options->default_values))
        return true;
    if (start(sources, &vt_uprobe_source, session, needs_probes ? error : &failure))
        return true;
    if (failure)
        vt_session_notice(session, "taking no values: %s", failure->message);
    return !needs_probes;
}

uint64_t vt_sources_cost_ns(const struct vt_sources *sources)
{
    uint64_t cost_ns = 0;

    for (unsigned i = 0; i < sources->count; i++)
        cost_ns += sources->running[i].ops->cost_ns(sources->running[i].state);
    return cost_ns;
}

void vt_sources_flush(const struct vt_sources *sources)
{
    for (unsigned i = 0; i < sources->count; i++)
        sources->running[i].ops->flush(sources->running[i].state);
}

void vt_sources_stop(struct vt_sources *sources)
{
    while (sources->count) {
        sources->count--;
        sources->running[sources->count].ops->stop(sources->running[sources->count].state);
    }
}

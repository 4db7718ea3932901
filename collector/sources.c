#include "collector/sources.h"

#include "collector/soft/source.h"

/* In order of preference. */
static const struct vt_source_ops *const flow_sources[] = {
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

bool vt_sources_start(struct vt_sources *sources, struct vt_session *session, GError **error)
{
    const struct vt_record_options *options = session->options;

    for (const struct vt_source_ops *const *ops = flow_sources; *ops; ops++) {
        sources->kind = (*ops)->source;
        if (options->any_source || options->source == sources->kind)
            return start(sources, *ops, session, error);
    }
    return vt_fail(error, VT_ERROR_UNSUPPORTED, "this vtrace has no %s source",
                   vt_source_name(options->source));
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

#include "collector/metrics.h"

#include "collector/process.h"
#include "lib/base/units.h"
#include "lib/image/linked.h"

#define FIRST_TICK_MS 100

struct vt_watching {
    struct vt_session *session;
    const struct vt_sources *sources;
    uint64_t past_cost_ns; /* of sources that have stopped */
    guint timer;
};

bool vt_metrics_bind_program(struct vt_places *places, const char *path, GError **error)
{
    g_autoptr(GPtrArray) paths = vt_program_files(path);
    g_autoptr(GPtrArray) images = g_ptr_array_new_with_free_func((GDestroyNotify)vt_image_free);

    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *real = realpath(paths->pdata[i], NULL);
        struct vt_image *image = real ? vt_image_open_fetching(real, NULL) : NULL;

        if (image)
            g_ptr_array_add(images, image);
    }
    return vt_places_bind(places, images, error);
}

bool vt_metrics_bind_process(struct vt_places *places, struct vt_session *session, GError **error)
{
    g_autoptr(GPtrArray) images = vt_process_images(session->pid, session->store, error);

    return images && vt_places_bind(places, images, error);
}

static uint64_t write_cost(struct vt_watching *watching)
{
    struct vt_metric_cost_record record = {vt_now_ns(), watching->past_cost_ns +
                                                            vt_sources_cost_ns(watching->sources)};

    vt_writer_record(watching->session->writer, VT_RECORD_METRIC_COST, &record, sizeof(record),
                     NULL, 0);
    return record.cost_ns;
}

static gboolean on_tick(void *data)
{
    struct vt_watching *watching = data;
    const struct vt_watcher *watcher = watching->session->options->watcher;

    if (watcher)
        vt_sources_flush(watching->sources);
    write_cost(watching);
    if (watcher && !watcher->tick(watcher->tap.data, false))
        vt_session_end(watching->session, "the watch was over");
    watching->timer =
        g_timeout_add((watcher ? watcher->interval_ns : VT_SECOND) / VT_MS, on_tick, watching);
    return G_SOURCE_REMOVE;
}

struct vt_watching *vt_watching_new(struct vt_session *session, const struct vt_sources *sources)
{
    struct vt_watching *watching = g_new(struct vt_watching, 1);
    const GPtrArray *files = vt_places_program(session->metrics)->files;

    for (guint i = 0; i < files->len; i++) {
        const struct vt_metric_file *file = files->pdata[i];
        g_autofree char *tail = g_strdup_printf("%s%c%s", file->name, '\0', file->text);

        vt_writer_record(session->writer, VT_RECORD_METRIC_FILE, NULL, 0, tail,
                         strlen(file->name) + 1 + strlen(file->text));
    }
    *watching = (struct vt_watching){session, sources,
                                     .timer = g_timeout_add(FIRST_TICK_MS, on_tick, watching)};
    return watching;
}

void vt_watching_pause(struct vt_watching *watching)
{
    vt_sources_flush(watching->sources);
    watching->past_cost_ns = write_cost(watching);
}

void vt_watching_end(struct vt_watching *watching)
{
    struct vt_session *session = watching->session;
    const struct vt_watcher *watcher = session->options->watcher;
    g_autoptr(GPtrArray) warnings = vt_places_warnings(session->metrics);

    g_source_remove(watching->timer);
    g_free(watching);
    if (watcher)
        watcher->tick(watcher->tap.data, true);
    for (guint i = 0; i < warnings->len; i++)
        vt_session_notice(session, "%s", (const char *)warnings->pdata[i]);
}

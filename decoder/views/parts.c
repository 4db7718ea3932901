#include "decoder/views/parts.h"

#include "decoder/views/functions.h"

static void free_part(void *data)
{
    struct vt_trace_part *part = data;

    g_ptr_array_unref(part->pieces);
    g_array_unref(part->mappings);
    g_free(part);
}

static int compare_mappings(const void *a, const void *b)
{
    return vt_descending(((const struct vt_mapping *)b)->start,
                         ((const struct vt_mapping *)a)->start);
}

static bool same_code(const struct vt_mapping *a, const struct vt_mapping *b)
{
    return a->file == b->file && a->bias == b->bias;
}

/* Appends what the addresses of @map show at @time_ns, which need not be @map itself. */
static void resolve_map(GArray *mappings, const struct vt_space *space, const struct vt_map *map,
                        uint64_t time_ns)
{
    struct vt_mapping mapping;

    for (uint64_t at = map->address;
         at - map->address < map->size && vt_space_find(space, at, time_ns, &mapping) &&
         mapping.end > at;
         at = mapping.end)
        g_array_append_val(mappings, mapping);
}

/* Sorts @mappings and joins those that overlap. False if two of them disagree. */
static bool unite(GArray *mappings)
{
    struct vt_mapping *all = (struct vt_mapping *)mappings->data;
    guint kept = 0;

    g_array_sort(mappings, compare_mappings);
    for (guint i = 0; i < mappings->len; i++) {
        if (!kept || all[i].start >= all[kept - 1].end)
            all[kept++] = all[i];
        else if (same_code(&all[kept - 1], &all[i]))
            all[kept - 1].end = MAX(all[kept - 1].end, all[i].end);
        else
            return false;
    }
    g_array_set_size(mappings, kept);
    return true;
}

static void cut_to_code(GArray *mappings)
{
    for (guint i = mappings->len; i--;) {
        struct vt_mapping *mapping = &g_array_index(mappings, struct vt_mapping, i);
        size_t size = mapping->end - mapping->start;

        if (vt_file_code(mapping->file, mapping->start - mapping->bias, &size))
            mapping->end = mapping->start + size;
        else
            g_array_remove_index(mappings, i);
    }
}

GArray *vt_layout_change(struct vt_moment before, struct vt_moment now)
{
    GArray *mappings = g_array_new(FALSE, FALSE, sizeof(struct vt_mapping));
    size_t count = 0;
    const struct vt_map *maps = now.space ? vt_space_maps(now.space, &count) : NULL;

    for (size_t i = 0; i < count; i++)
        if (now.space != before.space ||
            (maps[i].time_ns > before.time_ns && maps[i].time_ns <= now.time_ns))
            resolve_map(mappings, now.space, &maps[i], now.time_ns);
    unite(mappings);
    cut_to_code(mappings);
    return mappings;
}

static bool extend_layout(struct vt_trace_part *part, struct vt_moment now, struct vt_moment before)
{
    g_autoptr(GArray) mappings = vt_layout_change(before, now);

    if (!mappings->len)
        return true;
    g_array_append_vals(mappings, part->mappings->data, part->mappings->len);
    if (!unite(mappings))
        return false;
    g_array_unref(part->mappings);
    part->mappings = g_steal_pointer(&mappings);
    return true;
}

static const struct vt_thread *thread_of(const struct vt_model *model,
                                         const struct vt_stream *stream)
{
    if (!stream->record.tid && model->threads->len == 1 && model->streams->len == 1)
        return model->threads->pdata[0];
    return stream->record.tid ? vt_model_thread(model, stream->record.tid) : NULL;
}

static struct vt_moment moment_of(const struct vt_model *model, const struct vt_piece *piece)
{
    const struct vt_stream_record *stream = &piece->stream->record;
    uint64_t time_ns = stream->source == VT_SOURCE_SOFT ? piece->trace->header.start_ns
                                                        : piece->trace->header.end_ns;
    const struct vt_thread *thread =
        thread_of(model, piece->stream)
            ?: vt_model_thread(model, vt_model_tid_on(model, stream->cpu, time_ns));
    uint32_t space = stream->space ?: (thread ? vt_thread_space(thread, time_ns) : 0);

    return (struct vt_moment){vt_model_space(model, space), time_ns};
}

static int compare_pieces(const void *left, const void *right, void *model)
{
    const struct vt_piece *a = *(void *const *)left, *b = *(void *const *)right;
    const struct vt_thread *a_thread = thread_of(model, a->stream),
                           *b_thread = thread_of(model, b->stream);

    if (a_thread != b_thread)
        return vt_descending(b_thread ? b_thread->tid : 0, a_thread ? a_thread->tid : 0);
    return (a_thread ? 0 : vt_descending(b->stream->record.cpu, a->stream->record.cpu))
               ?: vt_descending(b->trace->header.start_ns, a->trace->header.start_ns);
}

GPtrArray *vt_pieces_within(const struct vt_model *model, const struct vt_flow_options *options)
{
    GPtrArray *pieces = g_ptr_array_new();

    for (guint i = 0; i < model->streams->len; i++) {
        const struct vt_stream *stream = model->streams->pdata[i];

        if (options->tid && stream->record.tid && stream->record.tid != options->tid)
            continue;
        for (guint j = 0; j < stream->pieces->len; j++) {
            struct vt_piece *piece = &g_array_index(stream->pieces, struct vt_piece, j);

            if (vt_model_elapsed(model, piece->trace->header.end_ns) >= options->from_ns &&
                (!options->until_ns ||
                 vt_model_elapsed(model, piece->trace->header.start_ns) < options->until_ns))
                g_ptr_array_add(pieces, piece);
        }
    }
    return pieces;
}

GPtrArray *vt_trace_parts(const struct vt_model *model, const struct vt_flow_options *options)
{
    g_autoptr(GPtrArray) pieces = vt_pieces_within(model, options);
    GPtrArray *parts = g_ptr_array_new_with_free_func(free_part);
    struct vt_trace_part *part = NULL;
    struct vt_moment before = {0};

    g_ptr_array_sort_with_data(pieces, compare_pieces, (void *)model);
    for (guint i = 0; i < pieces->len; i++) {
        const struct vt_piece *piece = pieces->pdata[i];
        const struct vt_thread *thread = thread_of(model, piece->stream);
        struct vt_moment now = moment_of(model, piece);
        bool continues =
            part && part->thread == thread && (thread || part->stream == piece->stream);

        if (!continues || !extend_layout(part, now, before)) {
            struct vt_trace_part next = {piece->stream, thread, continues ? part->number + 1 : 1,
                                         g_ptr_array_new(),
                                         vt_layout_change((struct vt_moment){0}, now)};

            part = g_memdup2(&next, sizeof(next));
            g_ptr_array_add(parts, part);
        }
        g_ptr_array_add(part->pieces, (void *)piece);
        before = now;
    }
    return parts;
}

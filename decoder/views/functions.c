#include "decoder/views/functions.h"

#include <string.h>

bool vt_same_build(const struct vt_file *a, const struct vt_file *b)
{
    if (a == b || !a->image || !b->image)
        return a == b;

    size_t a_size, b_size;
    const uint8_t *a_id = vt_image_build_id(a->image, &a_size);
    const uint8_t *b_id = vt_image_build_id(b->image, &b_size);

    if (a_id && b_id)
        return a_size == b_size && !memcmp(a_id, b_id, a_size);
    return !a_id && !b_id && !strcmp(vt_image_path(a->image), vt_image_path(b->image));
}

static guint hash_routine(const void *routine)
{
    return ((const struct vt_routine *)routine)->entry;
}

static gboolean same_function(const void *left, const void *right)
{
    const struct vt_routine *a = left, *b = right;

    return a->entry == b->entry && vt_same_build(a->file, b->file) &&
           !strcmp(vt_routine_name(a), vt_routine_name(b));
}

struct vt_functions *vt_functions_new(void)
{
    struct vt_functions *functions = g_new(struct vt_functions, 1);

    functions->list = g_ptr_array_new_with_free_func(g_free);
    functions->flows = g_ptr_array_new();
    functions->by_routine = g_hash_table_new(NULL, NULL);
    functions->by_identity = g_hash_table_new(hash_routine, same_function);
    return functions;
}

void vt_functions_free(struct vt_functions *functions)
{
    g_hash_table_destroy(functions->by_identity);
    g_hash_table_destroy(functions->by_routine);
    g_ptr_array_unref(functions->flows);
    g_ptr_array_unref(functions->list);
    g_free(functions);
}

static struct vt_merged_function *intern(struct vt_functions *functions,
                                         const struct vt_routine *routine)
{
    struct vt_merged_function *function = g_hash_table_lookup(functions->by_routine, routine);

    if (function)
        return function;
    function = g_hash_table_lookup(functions->by_identity, routine);
    if (!function) {
        function = g_new(struct vt_merged_function, 1);
        *function = (struct vt_merged_function){routine, functions->list->len};
        g_ptr_array_add(functions->list, function);
        g_hash_table_insert(functions->by_identity, (void *)routine, function);
    }
    g_hash_table_insert(functions->by_routine, (void *)routine, function);
    return function;
}

const struct vt_merged_function *vt_functions_get(struct vt_functions *functions,
                                                  const struct vt_routine *routine)
{
    return intern(functions, routine);
}

void vt_functions_add(struct vt_functions *functions, const struct vt_flow *flow)
{
    for (guint i = 0; i < flow->routines->len; i++) {
        const struct vt_routine *routine = flow->routines->pdata[i];
        struct vt_merged_function *function = intern(functions, routine);

        function->calls += routine->calls;
        function->inferred += routine->inferred;
        vt_cost_accumulate(&function->self, routine->self);
        vt_cost_accumulate(&function->total, routine->total);
    }
    g_ptr_array_add(functions->flows, (void *)flow);
}

bool vt_model_is_timed(const struct vt_model *model)
{
    for (guint i = 0; i < model->streams->len; i++) {
        const struct vt_stream *stream = model->streams->pdata[i];

        if (stream->record.source == VT_SOURCE_SOFT || stream->record.time_mult)
            return true;
    }
    return false;
}

/*
 * A sample for each stack holds its costs. Calls with values come as further samples, labelled with
 * those values and counted in sample types of their own, so that they add nothing to the totals.
 */
#include <unistd.h>
#include <zlib.h>

#include "cli/export/export.h"
#include "cli/export/pprof.pb-c.h"
#include "decoder/views/calls.h"
#include "decoder/views/place.h"
#include "decoder/views/tree.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

/* Stores turn each set of labels into a series, so there must not be too many. */
#define MAX_LABELLED_CALLS 100000
#define FLUSH_SIZE (256 << 10)

enum {
    INSTRUCTIONS,
    WALL,
    WAIT,
    CALLS,
    SAMPLED_CALLS,
    SAMPLED_INSTRUCTIONS,
    TYPE_COUNT
};

struct labelled_call {
    const struct vt_context *context;
    GArray *values;
    uint64_t weight;
    uint64_t instructions;
    unsigned level; /* it survives until the calls have been thinned out this many times */
};

struct writer {
    struct vt_reading *reading;
    gzFile file;
    GByteArray *bytes;
    GHashTable *strings;  /* their indexes */
    GHashTable *mappings; /* their ids, by module */
    GArray *locations;
    GArray *calls;
    unsigned level;
    GRand *random;
};

struct follower {
    struct vt_call_follower base;
    struct writer *writer;
};

static void put(struct writer *writer, const Pprof__Profile *part)
{
    if (part)
        vt_export_pack(writer->bytes, part);
    if (!part || writer->bytes->len > FLUSH_SIZE) {
        gzwrite(writer->file, writer->bytes->data, writer->bytes->len);
        g_byte_array_set_size(writer->bytes, 0);
    }
}

static int64_t string(struct writer *writer, const char *text)
{
    char *printable = vt_text_printable(text ?: "");
    Pprof__Profile part = PPROF__PROFILE__INIT;
    void *index;

    if (g_hash_table_lookup_extended(writer->strings, printable, NULL, &index)) {
        g_free(printable);
        return GPOINTER_TO_UINT(index);
    }
    index = GUINT_TO_POINTER(g_hash_table_size(writer->strings));
    g_hash_table_insert(writer->strings, printable, index);
    part.n_string_table = 1;
    part.string_table = &printable;
    put(writer, &part);
    return GPOINTER_TO_UINT(index);
}

static void put_header(struct writer *writer)
{
    static const char *const types[TYPE_COUNT][2] = {
        {"instructions", "count"}, {"wall", "nanoseconds"},    {"wait", "nanoseconds"},
        {"calls", "count"},        {"sampled_calls", "count"}, {"sampled_instructions", "count"},
    };
    const struct vt_model *model = writer->reading->inputs->model;
    g_autoptr(vt_table) notes = vt_table_new("", NULL, 0);

    string(writer, "");
    for (size_t i = 0; i < TYPE_COUNT; i++) {
        Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;
        Pprof__Profile part = PPROF__PROFILE__INIT;

        type.type = string(writer, types[i][0]);
        type.unit = string(writer, types[i][1]);
        part.n_sample_type = 1;
        part.sample_type = &(Pprof__ValueType *){&type};
        put(writer, &part);
    }
    vt_reading_qualify(writer->reading, notes);
    vt_reading_qualify_times(writer->reading, notes);

    Pprof__Profile part = PPROF__PROFILE__INIT;
    g_autofree int64_t *comments = g_new(int64_t, vt_row_length(notes->document, "notes"));

    for (; part.n_comment < vt_row_length(notes->document, "notes"); part.n_comment++)
        comments[part.n_comment] = string(
            writer, json_object_get_string(vt_row_item(notes->document, "notes", part.n_comment)));
    part.comment = comments;
    part.default_sample_type = string(writer, types[writer->reading->options.ranking][0]);
    part.time_nanos = (int64_t)model->start.realtime_ns;
    part.duration_nanos = (int64_t)vt_model_elapsed(model, model->end.time_ns);
    put(writer, &part);
}

static uint64_t mapping_of(struct writer *writer, const struct vt_file *file)
{
    const char *path = file->image ? vt_image_path(file->image) : file->name;
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    Pprof__Profile part = PPROF__PROFILE__INIT;

    mapping.id = GPOINTER_TO_UINT(g_hash_table_lookup(writer->mappings, path));
    if (mapping.id)
        return mapping.id;

    g_autofree char *build_id = vt_file_build_id(file);

    mapping.id = g_hash_table_size(writer->mappings) + 1;
    mapping.filename = string(writer, path);
    mapping.build_id = string(writer, build_id);
    mapping.has_functions = mapping.has_filenames = mapping.has_line_numbers =
        mapping.has_inline_frames = true;
    g_hash_table_insert(writer->mappings, (void *)path, GUINT_TO_POINTER(mapping.id));
    part.n_mapping = 1;
    part.mapping = &(Pprof__Mapping *){&mapping};
    put(writer, &part);
    return mapping.id;
}

/* A function and its one location have the same id. */
static void put_function(struct writer *writer, const struct vt_merged_function *merged)
{
    const struct vt_routine *routine = merged->routine;
    struct vt_source_frame source = vt_file_outer_frame(routine->file, routine->entry);
    Pprof__Function function = PPROF__FUNCTION__INIT;
    Pprof__Location location = PPROF__LOCATION__INIT;
    Pprof__Line line = PPROF__LINE__INIT;
    Pprof__Profile part = PPROF__PROFILE__INIT;

    function.id = location.id = line.function_id = merged->index + 1;
    function.name = string(writer, vt_routine_name(routine));
    function.filename = string(writer, source.file);
    function.start_line = source.first_line;
    line.line = source.line;
    location.mapping_id = mapping_of(writer, routine->file);
    location.address = vt_file_link_address(routine->file, routine->entry);
    location.n_line = part.n_function = part.n_location = 1;
    location.line = &(Pprof__Line *){&line};
    part.function = &(Pprof__Function *){&function};
    part.location = &(Pprof__Location *){&location};
    put(writer, &part);
}

static void add_location(struct writer *writer, const struct vt_merged_function *function)
{
    uint64_t id = function->index + 1;

    g_array_append_val(writer->locations, id);
}

/* Its stack is the locations that were added since the last one, innermost first. */
static void put_sample(struct writer *writer, uint64_t values[TYPE_COUNT], const GArray *labelled)
{
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    Pprof__Profile part = PPROF__PROFILE__INIT;
    g_autoptr(GPtrArray) labels = labelled ? g_ptr_array_new_with_free_func(g_free) : NULL;

    for (guint i = 0; labelled && i < labelled->len; i++) {
        const struct vt_named_value *value = &g_array_index(labelled, struct vt_named_value, i);
        Pprof__Label label = PPROF__LABEL__INIT;

        label.key = string(writer, value->name);
        label.str = string(writer, value->text);
        g_ptr_array_add(labels, g_memdup2(&label, sizeof(label)));
        sample.n_label = labels->len;
        sample.label = (Pprof__Label **)labels->pdata;
    }
    sample.n_location_id = writer->locations->len;
    sample.location_id = (uint64_t *)writer->locations->data;
    sample.n_value = TYPE_COUNT;
    sample.value = (int64_t *)values;
    part.n_sample = 1;
    part.sample = &(Pprof__Sample *){&sample};
    put(writer, &part);
    g_array_set_size(writer->locations, 0);
}

static void put_stack(const struct vt_tree_node *stack, size_t depth, void *data)
{
    struct writer *writer = data;
    const struct vt_tree_node *node = &stack[depth];

    if (!vt_reading_selects(writer->reading, node->function->routine))
        return;
    for (size_t i = 0; i <= depth; i = vt_stack_next(i, depth))
        add_location(writer, stack[depth - i].function);
    put_sample(writer,
               (uint64_t[TYPE_COUNT]){node->self.instructions, node->self.ns, node->self.wait_ns,
                                      node->calls},
               NULL);
}

static void put_call(struct writer *writer, const struct labelled_call *call)
{
    uint64_t weight = call->weight << writer->level;

    for (const struct vt_context *context = call->context;
         context->routine && writer->locations->len < 2 * VT_STACK_ENDS; context = context->parent)
        add_location(writer, vt_reading_function(writer->reading, context->routine));
    put_sample(writer,
               (uint64_t[TYPE_COUNT]){
                   [SAMPLED_CALLS] = weight, [SAMPLED_INSTRUCTIONS] = weight * call->instructions},
               call->values);
}

static void clear_call(void *call)
{
    g_array_unref(((struct labelled_call *)call)->values);
}

/* Past the limit, a random half of the calls goes, and the rest count double. */
static void on_call(struct vt_call_follower *base, const struct vt_call *call)
{
    struct writer *writer = ((struct follower *)base)->writer;
    const struct vt_context *context = call->strand->frame->context;

    if (!call->values || !call->weight || call->how == VT_LEAVE_SUSPENDED ||
        !vt_reading_selects(writer->reading, context->routine))
        return;

    struct labelled_call kept = {
        context, call->values, vt_whole((double)call->weight * call->strand->weight + 0.5),
        call->cost.instructions, __builtin_ctz(g_rand_int(writer->random) | 1U << 31)};

    if (kept.level < writer->level)
        return;
    g_array_ref(kept.values);
    g_array_append_val(writer->calls, kept);
    if (writer->calls->len <= MAX_LABELLED_CALLS)
        return;
    writer->level++;
    for (guint i = writer->calls->len; i--;)
        if (g_array_index(writer->calls, struct labelled_call, i).level < writer->level)
            g_array_remove_index_fast(writer->calls, i);
}

static bool decode(struct writer *writer, GError **error)
{
    struct vt_reading *reading = writer->reading;
    g_autofree struct follower *followers = g_new(struct follower, reading->input_count);

    vt_reading_need(reading, VT_NEED_CONTEXTS);
    for (size_t i = 0; i < reading->input_count; i++) {
        followers[i] = (struct follower){{.ended = on_call}, writer};
        vt_call_follower_start(&followers[i].base, reading->inputs[i].flow, true);
    }

    bool decoded = vt_reading_run(reading, error);

    for (size_t i = 0; i < reading->input_count; i++)
        vt_call_follower_clear(&followers[i].base);
    return decoded;
}

bool vt_export_pprof(const struct vt_export *export, GError **error)
{
    struct vt_reading *reading = export->reading;
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    g_autoptr(GHashTable) strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) mappings = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GArray) locations = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    g_autoptr(GArray) calls = g_array_new(FALSE, FALSE, sizeof(struct labelled_call));
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct writer writer = {reading, NULL, bytes, strings, mappings, locations, calls, 0, random};

    g_array_set_clear_func(calls, clear_call);
    if (!decode(&writer, error))
        return false;
    writer.file = gzdopen(dup(fileno(export->file)), "wb1");
    if (!writer.file)
        return vt_fail_errno(error, "cannot write %s", export->path);
    put_header(&writer);

    /* pprof takes the first mapping for the program. */
    g_autoptr(GPtrArray) ranked = vt_reading_functions(reading);

    if (ranked->len)
        mapping_of(&writer, ((struct vt_merged_function *)ranked->pdata[0])->routine->file);
    for (guint i = 0; i < reading->functions->list->len; i++)
        put_function(&writer, reading->functions->list->pdata[i]);
    vt_tree_walk(reading->functions, VT_BY_INSTRUCTIONS, 1, put_stack, &writer);
    for (guint i = 0; i < calls->len; i++)
        put_call(&writer, &g_array_index(calls, struct labelled_call, i));
    put(&writer, NULL);
    return gzclose(writer.file) == Z_OK || vt_fail_errno(error, "cannot write %s", export->path);
}

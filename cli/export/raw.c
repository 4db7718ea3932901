#include "cli/export/raw.h"

#include <inttypes.h>

GPtrArray *vt_raw_parts(const struct vt_reading *reading, GError **error)
{
    const struct vt_reading_options *options = &reading->options;
    const struct vt_model *model = reading->inputs->model;

    if (reading->input_count > 1 || options->function || options->module || options->flow.under ||
        options->flow.call.tid) {
        vt_fail(error, VT_ERROR_USAGE,
                "raw trace comes from one recording, and only --thread and --time can narrow it");
        return NULL;
    }
    for (guint i = 0; i < model->streams->len; i++) {
        if (((struct vt_stream *)model->streams->pdata[i])->record.source == VT_SOURCE_CORESIGHT) {
            vt_fail(error, VT_ERROR_UNSUPPORTED,
                    "%s holds CoreSight trace, and this format is for Intel PT",
                    reading->inputs->path);
            return NULL;
        }
    }

    if (options->flow.tid && model->streams->len &&
        !((struct vt_stream *)model->streams->pdata[0])->record.tid) {
        vt_fail(error, VT_ERROR_UNSUPPORTED,
                "%s is traced by CPU, so its packets cannot be chosen by --thread",
                reading->inputs->path);
        return NULL;
    }

    g_autoptr(GPtrArray) parts = vt_trace_parts(model, &options->flow);

    if (parts->len)
        return g_steal_pointer(&parts);
    vt_fail(error, VT_ERROR_FAILED,
            "%s holds no such trace: `vtrace report threads` shows what there is",
            reading->inputs->path);
    return NULL;
}

void vt_raw_load(const struct vt_reading *reading, const struct vt_piece *piece, GByteArray *bytes)
{
    g_autoptr(GError) error = NULL;

    g_byte_array_set_size(bytes, piece->trace->header.size);
    if (vt_reader_load(reading->inputs->model->reader, piece->trace, bytes->data, &error))
        return;
    vt_say("a piece of trace is left out: %s", error->message);
    g_byte_array_set_size(bytes, 0);
}

void vt_code_files_clear(struct vt_code_files *files)
{
    g_clear_pointer(&files->names, g_hash_table_destroy);
}

const char *vt_code_files_add(struct vt_code_files *files, const struct vt_mapping *mapping,
                              GError **error)
{
    uint64_t offset = mapping->start - mapping->bias;
    size_t size = mapping->end - mapping->start;
    g_autofree char *key =
        g_strdup_printf("%p %" PRIx64 " %zx", (const void *)mapping->file, offset, size);

    if (!files->names)
        files->names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    if (g_hash_table_contains(files->names, key))
        return g_hash_table_lookup(files->names, key);

    char *name = g_strcanon(
        g_strdup_printf("%u-%.100s.code", g_hash_table_size(files->names) + 1, mapping->file->name),
        G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-", '_');
    g_autofree char *path = g_build_filename(files->folder, name, NULL);
    const uint8_t *code = vt_file_code(mapping->file, offset, &size);

    g_hash_table_insert(files->names, g_steal_pointer(&key), name);
    if (g_mkdir_with_parents(files->folder, 0700)) {
        vt_fail_errno(error, "cannot make the folder %s", files->folder);
        return NULL;
    }
    return g_file_set_contents_full(
               path, (const char *)code, (gssize)size,
               G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_ONLY_EXISTING, 0600, error)
               ? name
               : NULL;
}

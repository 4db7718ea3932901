#include <inttypes.h>

#include "cli/base/file.h"
#include "cli/export/raw.h"

struct job {
    const struct vt_reading *reading;
    const struct vt_trace_part *part;
    struct vt_code_files code;
};

static bool write_packets(FILE *file, void *data, G_GNUC_UNUSED GError **error)
{
    const struct job *job = data;
    g_autoptr(GByteArray) bytes = g_byte_array_new();

    for (guint i = 0; i < job->part->pieces->len && !ferror(file); i++) {
        vt_raw_load(job->reading, job->part->pieces->pdata[i], bytes);
        fwrite(bytes->data, 1, bytes->len, file);
    }
    return true;
}

static bool write_images(FILE *file, void *data, GError **error)
{
    struct job *job = data;

    for (guint i = 0; i < job->part->mappings->len; i++) {
        const struct vt_mapping *mapping =
            &g_array_index(job->part->mappings, struct vt_mapping, i);
        const char *name = vt_code_files_add(&job->code, mapping, error);

        if (!name)
            return false;
        fprintf(file, "%s 0x0 0x%" PRIx64 " 0x%" PRIx64 "\n", name, mapping->end - mapping->start,
                mapping->start);
    }
    return true;
}

static bool write_part(struct job *job, GError **error)
{
    const struct vt_trace_part *part = job->part;
    g_autofree char *owner = part->thread ? g_strdup_printf("%u", part->thread->tid)
                                          : g_strdup_printf("cpu%u", part->stream->record.cpu);
    g_autofree char *number =
        part->number > 1 ? g_strdup_printf(".%u", part->number) : g_strdup("");
    g_autofree char *packets = g_strconcat(job->code.folder, "/", owner, number, ".pt", NULL);
    g_autofree char *images = g_strconcat(job->code.folder, "/", owner, number, ".images", NULL);

    return vt_write_file(packets, write_packets, job, error) &&
           vt_write_file(images, write_images, job, error);
}

/* Another recording's threads would be taken for this one's. */
static bool check_folder(const char *path, GError **error)
{
    g_autoptr(GDir) folder = g_dir_open(path, 0, error);

    for (const char *name; folder && (name = g_dir_read_name(folder));)
        if (g_str_has_suffix(name, ".pt"))
            return vt_fail(error, VT_ERROR_FAILED,
                           "%s already holds a trace, %s: remove the folder, or name another", path,
                           name);
    return folder;
}

bool vt_export_pt(const struct vt_export *export, GError **error)
{
    g_autoptr(GPtrArray) parts = vt_raw_parts(export->reading, error);
    struct job job = {export->reading, .code = {export->path}};

    if (!parts)
        return false;
    if (g_mkdir_with_parents(export->path, 0700))
        return vt_fail_errno(error, "cannot make the folder %s", export->path);

    bool written = check_folder(export->path, error);

    for (guint i = 0; written && i < parts->len; i++) {
        job.part = parts->pdata[i];
        written = write_part(&job, error);
    }
    vt_code_files_clear(&job.code);
    return written;
}

#include "collector/perf/filter.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "collector/filter.h"
#include "collector/process.h"
#include "lib/base/io.h"
#include "lib/image/linked.h"

struct vt_address_filter {
    GString *text;
    GArray *fds;
    unsigned ranges;
    bool after_mapping; /* it may be set when its files are mapped already */
    bool on_overlay;
};

struct range {
    uint64_t start;
    uint64_t end;
};

static void add_path(GPtrArray *paths, char *path)
{
    if (g_ptr_array_find_with_equal_func(paths, path, g_str_equal, NULL))
        g_free(path);
    else
        g_ptr_array_add(paths, path);
}

/* Paths as the target sees them. */
static GPtrArray *candidate_files(const struct vt_session *session)
{
    GPtrArray *paths = session->launched ? vt_program_files(session->executable)
                                         : g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) mappings = session->launched ? NULL : vt_process_mappings(session->pid, NULL);

    for (guint i = 0; mappings && i < mappings->len; i++) {
        const struct vt_vma *mapping = &g_array_index(mappings, struct vt_vma, i);

        if (mapping->protection & PROT_EXEC && *mapping->path == '/')
            add_path(paths, g_strdup(mapping->path));
    }
    for (char **name = session->options->filters; *name; name++)
        if (strchr(*name, '/'))
            add_path(paths, g_canonicalize_filename(*name, NULL));
    return paths;
}

static void add_module(GArray *ranges, struct vt_image *image)
{
    size_t count;
    const struct vt_segment *segments = vt_image_segments(image, &count);

    for (const struct vt_segment *segment = segments; segment < segments + count; segment++)
        if (segment->executable)
            g_array_append_vals(
                ranges, &(struct range){segment->file_offset, segment->file_offset + segment->size},
                1);
}

static void add_functions(GArray *ranges, struct vt_image *image, const char *glob)
{
    g_autoptr(GPtrArray) functions = vt_image_find_functions(image, glob);

    for (guint i = 0; i < functions->len; i++) {
        size_t count;
        const struct vt_function_part *parts =
            vt_image_function_parts(image, functions->pdata[i], &count);

        for (size_t j = 0; j < count; j++)
            g_array_append_vals(ranges, &(struct range){parts[j].start, parts[j].end}, 1);
    }
}

static int by_start(const void *left, const void *right)
{
    const struct range *a = left, *b = right;

    return (a->start > b->start) - (a->start < b->start);
}

/*
 * In a file that is mapped already, the kernel applies a range to the first mapping that holds or
 * even ends at its start, executable or not. Returns the lowest start that is past those.
 */
static uint64_t lowest_start(struct vt_image *image)
{
    size_t count;
    const struct vt_segment *segments = vt_image_segments(image, &count);
    uint64_t page = getpagesize(), start = 0;

    for (size_t i = 0; i < count && !segments[i].executable; i++)
        start = (segments[i].file_offset + segments[i].size + page - 1) / page * page + 1;
    return start;
}

/* Ranges are scarce, so those with only padding between them become one. */
static void write_ranges(struct vt_address_filter *filter, struct vt_session *session,
                         GArray *ranges, struct vt_image *image, int fd)
{
    uint64_t lowest = filter->after_mapping ? lowest_start(image) : 0;

    g_array_sort(ranges, by_start);
    for (guint i = 0; i < ranges->len;) {
        struct range range = g_array_index(ranges, struct range, i);

        while (++i < ranges->len) {
            struct range next = g_array_index(ranges, struct range, i);
            struct vt_function_part between = vt_image_function_at(image, range.end);

            if (next.start > range.end && (between.function || between.end < next.start))
                break;
            range.end = MAX(range.end, next.end);
        }
        if (range.start + 1 < lowest)
            vt_session_notice(session,
                              "--filter leaves out the code in %s before offset %#" PRIx64
                              ", which shares a page with data: --source soft can trace it",
                              vt_image_path(image), lowest);
        range.start = MAX(range.start, lowest);
        range.end = MAX(range.end, range.start + 1);
        /* The kernel's syntax has no way to quote a path. */
        g_string_append_printf(filter->text, "filter %#" PRIx64 "/%#" PRIx64 "@/proc/self/fd/%d ",
                               range.start, range.end - range.start, fd);
        filter->ranges++;
    }
}

static void add_file(struct vt_address_filter *filter, struct vt_session *session, const char *path,
                     GHashTable *matched)
{
    g_autofree char *rooted = g_strdup_printf("/proc/%d/root%s", session->pid, path);
    const char *reachable = session->launched ? path : rooted;
    g_autoptr(vt_image) image = vt_image_open(reachable, NULL);
    g_autoptr(GArray) ranges = g_array_new(FALSE, FALSE, sizeof(struct range));

    for (char **name = session->options->filters; image && *name; name++) {
        guint before = ranges->len;

        if (vt_filter_names_module(*name, path))
            add_module(ranges, image);
        else
            add_functions(ranges, image, *name);
        if (ranges->len > before)
            g_hash_table_add(matched, *name);
    }
    if (!ranges->len)
        return;

    int fd = open(reachable, O_PATH | O_CLOEXEC);
    struct statfs system;

    filter->on_overlay |= !fstatfs(fd, &system) && system.f_type == OVERLAYFS_SUPER_MAGIC;
    g_array_append_val(filter->fds, fd);
    write_ranges(filter, session, ranges, image, fd);
}

VT_DEFINE_AUTO(vt_address_filter, vt_address_filter_free)

struct vt_address_filter *vt_address_filter_new(struct vt_session *session,
                                                const struct vt_trace_unit *unit, GError **error)
{
    g_autoptr(vt_address_filter) filter = g_new0(struct vt_address_filter, 1);
    g_autoptr(GPtrArray) paths = candidate_files(session);
    g_autoptr(GHashTable) matched = g_hash_table_new(g_str_hash, g_str_equal);

    filter->after_mapping = !session->launched || unit->per_thread_cause;
    filter->text = g_string_new(NULL);
    filter->fds = g_array_new(FALSE, FALSE, sizeof(int));
    g_array_set_clear_func(filter->fds, (GDestroyNotify)vt_close);
    for (guint i = 0; i < paths->len; i++)
        add_file(filter, session, paths->pdata[i], matched);
    for (char **name = session->options->filters; *name; name++) {
        if (!g_hash_table_contains(matched, *name)) {
            vt_fail(error, VT_ERROR_FAILED,
                    "--filter %s: neither the program nor its libraries have such a module or "
                    "function: see `vtrace list`, or give the path of a module that loads later",
                    *name);
            return NULL;
        }
    }
    if (filter->ranges > unit->address_ranges) {
        vt_fail(error, VT_ERROR_UNSUPPORTED,
                "--filter takes %u address ranges, and the trace unit has %u: name fewer "
                "functions, or their module",
                filter->ranges, unit->address_ranges);
        return NULL;
    }
    return g_steal_pointer(&filter);
}

void vt_address_filter_free(struct vt_address_filter *filter)
{
    g_string_free(filter->text, TRUE);
    g_array_unref(filter->fds);
    g_free(filter);
}

const char *vt_address_filter_text(const struct vt_address_filter *filter)
{
    return filter->text->str;
}

const char *vt_address_filter_silence(const struct vt_address_filter *filter)
{
    return filter->on_overlay
               ? "no code that --filter names was traced. Older kernels cannot filter "
                 "files on overlayfs, as in a container: use --source soft"
               : "no code that --filter names ran";
}

#include "collector/bpf/family.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "collector/markers.h"
#include "collector/process.h"
#include "lib/base/io.h"
#include "lib/image/linked.h"

static void relative_free(void *data)
{
    struct vt_relative *relative = data;

    g_ptr_array_unref(relative->files);
    g_array_unref(relative->ranges);
    g_free(relative);
}

static struct vt_relative *find_relative(const struct vt_family *family, pid_t pid)
{
    for (guint i = 0; i < family->members->len; i++) {
        if (((struct vt_relative *)family->members->pdata[i])->pid == pid)
            return family->members->pdata[i];
    }
    return NULL;
}

static struct vt_relative *add_relative(struct vt_family *family, pid_t pid)
{
    struct vt_relative *relative = g_new(struct vt_relative, 1);

    *relative =
        (struct vt_relative){pid, .files = g_ptr_array_new(),
                             .ranges = g_array_new(FALSE, FALSE, sizeof(struct vt_code_range))};
    g_ptr_array_add(family->members, relative);
    return relative;
}

static void add_file(struct vt_relative *relative, const struct vt_stored_file *file)
{
    if (file && !g_ptr_array_find(relative->files, file, NULL))
        g_ptr_array_add(relative->files, (void *)file);
}

/* A uprobe belongs to a file, so it can wait there for the program to map it. */
static void expect_files(struct vt_session *session, struct vt_relative *relative)
{
    g_autoptr(GPtrArray) paths =
        session->options->values
            ? vt_specs_program_files(session->options->values, session->executable)
            : vt_program_files(session->executable);
    g_autoptr(vt_rights) rights = vt_process_rights(session->pid);

    for (guint i = 0; i < paths->len; i++) {
        g_autofree char *path = realpath(paths->pdata[i], NULL);
        vt_autofd int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;

        if (fd >= 0)
            add_file(relative, vt_store_add(session->store, fd, path, rights, NULL));
    }
}

struct vt_family *vt_family_new(struct vt_session *session)
{
    struct vt_family *family = g_new(struct vt_family, 1);

    *family = (struct vt_family){session, g_ptr_array_new_with_free_func(relative_free)};

    struct vt_relative *first = add_relative(family, session->pid);

    first->before_exec = session->launched;
    if (session->launched &&
        (vt_options_have_probes(session->options) || vt_markers_are_given(session->options)))
        expect_files(session, first);
    vt_family_scan(family);
    return family;
}

void vt_family_free(struct vt_family *family)
{
    g_ptr_array_unref(family->members);
    g_free(family);
}

static bool runs_our_program(pid_t pid)
{
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", pid);
    g_autofree char *theirs = g_file_read_link(link, NULL);
    g_autofree char *ours = g_file_read_link("/proc/self/exe", NULL);

    return !g_strcmp0(theirs, ours);
}

/* Reading a large process's maps holds up its threads, so first see whether its code has changed.
 */
static void read_ranges(struct vt_family *family, struct vt_relative *relative, GHashTable *status)
{
    long size = vt_status_number(status, "VmExe") << 32 | vt_status_number(status, "VmLib");

    relative->before_exec = relative->before_exec && runs_our_program(relative->pid);
    if (relative->before_exec || size == relative->size)
        return;
    relative->size = size;

    g_autoptr(GArray) mappings = vt_process_mappings(relative->pid, NULL);

    g_array_set_size(relative->ranges, 0);
    for (guint i = 0; mappings && i < mappings->len; i++) {
        const struct vt_vma *mapping = &g_array_index(mappings, struct vt_vma, i);
        struct vt_code_range range = {mapping->start, mapping->end, mapping->file_offset};

        if (mapping->protection & PROT_EXEC && mapping->inode &&
            (range.file =
                 vt_process_store_mapping(relative->pid, mapping, family->session->store))) {
            g_array_append_val(relative->ranges, range);
            add_file(relative, range.file);
        }
    }
}

void vt_family_scan(struct vt_family *family)
{
    for (guint i = 0; i < family->members->len; i++) {
        struct vt_relative *relative = family->members->pdata[i];
        g_autoptr(GHashTable) status = vt_process_status(relative->pid);
        g_autoptr(GArray) children = vt_process_children(relative->pid);

        if (!g_hash_table_size(status)) {
            g_ptr_array_remove_index(family->members, i--);
            continue;
        }
        read_ranges(family, relative, status);
        for (guint j = 0; j < children->len; j++) {
            if (!find_relative(family, g_array_index(children, pid_t, j)))
                add_relative(family, g_array_index(children, pid_t, j));
        }
    }
}

const struct vt_code_range *vt_family_locate(const struct vt_family *family, pid_t pid,
                                             uint64_t address)
{
    const struct vt_relative *relative = find_relative(family, pid);

    for (guint i = 0; relative && i < relative->ranges->len; i++) {
        const struct vt_code_range *range =
            &g_array_index(relative->ranges, struct vt_code_range, i);

        if (address >= range->start && address < range->end)
            return range;
    }
    return NULL;
}

#include "lib/image/linked.h"

#include <stdlib.h>

#include "lib/base/rights.h"
#include "lib/image/private.h"

#define MAX_FILES 4096

struct linker {
    struct vt_image *program;
    GPtrArray *files;
    GMappedFile *cache; /* or NULL */
};

static struct vt_image *open_plain(const char *path)
{
    return vt_image_new_file(vt_open_as(NULL, path), path, NULL);
}

/* The strings of the dynamic entries with this tag. */
static GPtrArray *dynamic_strings(struct vt_image *image, int64_t tag)
{
    const struct vt_section *section = vt_image_section(image, ".dynamic");
    struct vt_cursor entries = vt_section_bytes(image, section);
    struct vt_cursor strings = vt_section_bytes(image, vt_section_link(image, section));
    GPtrArray *found = g_ptr_array_new();

    for (Elf64_Dyn entry; vt_cursor_read(&entries, &entry, sizeof(entry));) {
        if (entry.d_tag == tag)
            g_ptr_array_add(found, (void *)vt_string_at(strings, entry.d_un.d_val));
    }
    return found;
}

static char *if_loadable(const struct linker *linker, const char *path)
{
    g_autoptr(vt_image) image = open_plain(path);

    return image && vt_image_arch(image) == vt_image_arch(linker->program) ? realpath(path, NULL)
                                                                           : NULL;
}

static char *find_in_folders(const struct linker *linker, const char *folders,
                             const struct vt_image *origin, const char *name)
{
    g_autoptr(GString) expanded = g_string_new(folders);
    g_autofree char *origin_folder = g_path_get_dirname(origin->path);
    char *found = NULL;

    g_string_replace(expanded, "${ORIGIN}", origin_folder, 0);
    g_string_replace(expanded, "$ORIGIN", origin_folder, 0);

    g_auto(GStrv) list = g_strsplit(expanded->str, ":", -1);

    for (char **folder = list; *folder && !found; folder++) {
        g_autofree char *path = g_build_filename(*folder, name, NULL);

        found = if_loadable(linker, path);
    }
    return found;
}

static char *find_by_tag(const struct linker *linker, struct vt_image *origin, int64_t tag,
                         const char *name)
{
    g_autoptr(GPtrArray) paths = dynamic_strings(origin, tag);

    return paths->len ? find_in_folders(linker, paths->pdata[0], origin, name) : NULL;
}

/* Every layout of the linker's cache ends in plain strings, which hold each library's path. */
static char *find_in_cache(const struct linker *linker, const char *name)
{
    const char *start = linker->cache ? g_mapped_file_get_contents(linker->cache) : NULL;
    const char *end = start ? start + g_mapped_file_get_length(linker->cache) : NULL;
    g_autofree char *tail = g_strconcat("/", name, NULL);
    char *found = NULL;

    for (const char *at = start;
         at && !found && (at = memmem(at, end - at, tail, strlen(tail) + 1)); at++) {
        const char *before = memrchr(start, '\0', at - start);

        found = before ? if_loadable(linker, before + 1) : NULL;
    }
    return found;
}

static char *find_library(const struct linker *linker, struct vt_image *user, const char *name)
{
    if (strchr(name, '/'))
        return if_loadable(linker, name);
    return find_by_tag(linker, user, DT_RPATH, name)
               ?: find_by_tag(linker, linker->program, DT_RPATH, name)
               ?: find_in_folders(linker, g_getenv("LD_LIBRARY_PATH") ?: "", linker->program, name)
               ?: find_by_tag(linker, user, DT_RUNPATH, name)
               ?: find_in_cache(linker, name)
               ?: find_in_folders(linker, "/lib64:/usr/lib64:/lib:/usr/lib", user, name);
}

static void add_library(struct linker *linker, struct vt_image *user, const char *name)
{
    g_autofree char *path = *name ? find_library(linker, user, name) : NULL;

    if (path && !g_ptr_array_find_with_equal_func(linker->files, path, g_str_equal, NULL))
        g_ptr_array_add(linker->files, g_steal_pointer(&path));
}

static struct vt_image *open_real(const char *path)
{
    g_autofree char *real = realpath(path, NULL);

    return real ? open_plain(real) : NULL;
}

static struct vt_image *open_program(const char *path)
{
    g_autoptr(vt_image) image = open_real(path);
    struct vt_cursor start =
        image ? vt_image_range(image, 0, MIN(image->contents.size, 256)) : vt_cursor("", 0);
    g_autofree char *line = g_strndup((const char *)start.at, vt_cursor_left(&start));

    if (!g_str_has_prefix(line, "#!"))
        return g_steal_pointer(&image);

    char *interpreter = g_strchug(line + 2);

    interpreter[strcspn(interpreter, " \t\n")] = '\0';
    return open_real(interpreter);
}

static void linker_clear(struct linker *linker)
{
    g_clear_pointer(&linker->program, vt_image_free);
    g_clear_pointer(&linker->cache, g_mapped_file_unref);
}

static struct linker linker_for(const char *path)
{
    return (struct linker){.program = open_program(path),
                           .cache = g_mapped_file_new("/etc/ld.so.cache", FALSE, NULL)};
}

GPtrArray *vt_program_files(const char *path)
{
    __attribute__((cleanup(linker_clear))) struct linker linker = linker_for(path);
    g_auto(GStrv) preloads = g_strsplit_set(g_getenv("LD_PRELOAD") ?: "", ": ", -1);

    linker.files = g_ptr_array_new_with_free_func(g_free);
    if (!linker.program)
        return linker.files;
    g_ptr_array_add(linker.files, g_strdup(linker.program->path));
    for (char **name = preloads; *name; name++)
        add_library(&linker, linker.program, *name);
    for (guint i = 0; i < MIN(linker.files->len, MAX_FILES); i++) {
        g_autoptr(vt_image) user = open_plain(linker.files->pdata[i]);
        g_autoptr(GPtrArray) needed = user ? dynamic_strings(user, DT_NEEDED) : NULL;

        for (guint j = 0; needed && j < needed->len; j++)
            add_library(&linker, user, needed->pdata[j]);
    }
    return linker.files;
}

char *vt_program_find_library(const char *path, const char *name)
{
    __attribute__((cleanup(linker_clear))) struct linker linker = linker_for(path);

    return linker.program ? find_library(&linker, linker.program, name) : NULL;
}

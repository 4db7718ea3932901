#include "decoder/import/finder.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/io.h"

#define KERNEL_NAME "[kernel.kallsyms]"

struct vt_finder {
    struct vt_import *import;
    struct vt_rights *symfs; /* our own, under that folder; or NULL */
    GHashTable *build_ids;   /* by path */
    GHashTable *found;       /* by path, build ID and inode */
};

struct vt_build_id vt_build_id(const uint8_t *bytes, size_t size)
{
    struct vt_build_id id = {0}, none = {0};

    if (bytes) {
        id.size = MIN(size, VT_BUILD_ID_SIZE);
        memcpy(id.bytes, bytes, id.size);
    }
    return memcmp(id.bytes, none.bytes, VT_BUILD_ID_SIZE) ? id : none;
}

static char *build_id_text(const struct vt_build_id *id)
{
    GString *text = g_string_new(NULL);

    for (size_t i = 0; i < id->size; i++)
        g_string_append_printf(text, "%02x", id->bytes[i]);
    return g_string_free(text, FALSE);
}

struct vt_finder *vt_finder_new(struct vt_import *import)
{
    struct vt_finder *finder = g_new(struct vt_finder, 1);
    const char *symfs = import->options->symfs;
    int root_fd = symfs ? open(symfs, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;

    if (symfs && root_fd < 0)
        vt_import_notice(import, "cannot open the --symfs folder %s: %s", symfs, g_strerror(errno));
    finder->import = import;
    finder->symfs = root_fd < 0 ? NULL
                                : vt_rights_new(root_fd, geteuid(), getegid(),
                                                g_array_new(FALSE, FALSE, sizeof(gid_t)));
    finder->build_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    finder->found = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return finder;
}

void vt_finder_free(struct vt_finder *finder)
{
    g_clear_pointer(&finder->symfs, vt_rights_unref);
    g_hash_table_unref(finder->build_ids);
    g_hash_table_unref(finder->found);
    g_free(finder);
}

void vt_finder_expect(struct vt_finder *finder, const char *path, struct vt_build_id build_id)
{
    g_hash_table_insert(finder->build_ids, g_strdup(path), g_memdup2(&build_id, sizeof(build_id)));
}

struct search {
    struct vt_finder *finder;
    const struct vt_wanted_file *wanted;
    const struct vt_stored_file *found;
    char *refusal; /* why the first file that was there would not do */
};

/* Why the ELF file at @path is not the wanted one, or NULL. */
static char *check_build(const struct vt_wanted_file *wanted, const char *path,
                         struct vt_image *image)
{
    size_t size = 0;
    const uint8_t *bytes = vt_image_build_id(image, &size);
    struct vt_build_id id = vt_build_id(bytes, size);

    if (!wanted->build_id.size || !memcmp(id.bytes, wanted->build_id.bytes, VT_BUILD_ID_SIZE))
        return NULL;

    g_autofree char *has = build_id_text(&id);
    g_autofree char *needs = build_id_text(&wanted->build_id);

    return g_strdup_printf("%s is not the file that was traced: its build ID is %s, not %s. Name a "
                           "folder that holds that build with --symfs",
                           path, id.size ? has : "missing", needs);
}

static bool try_path(struct search *search, const char *path, uint64_t inode)
{
    vt_autofd int fd = vt_import_open_regular(path, NULL);
    g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autoptr(vt_image) image = fd < 0 ? NULL : vt_image_open(opened, NULL);
    struct stat status;

    if (!image || !vt_image_arch(image) || fstat(fd, &status) < 0)
        return false;

    g_autofree char *refusal = check_build(search->wanted, path, image);

    if (!search->wanted->build_id.size && inode && inode != status.st_ino)
        refusal = g_strdup_printf("%s is not the file that was traced: its inode differs, and the "
                                  "recording has no build ID. To use it anyway, pass --symfs /",
                                  path);
    if (!refusal)
        search->found = vt_store_add(search->finder->import->store, fd, search->wanted->path,
                                     search->finder->symfs, NULL);
    else if (!search->refusal)
        search->refusal = g_steal_pointer(&refusal);
    return search->found;
}

static bool try_under(struct search *search, const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);

    return try_path(search, path, 0);
}

static bool try_by_path(struct search *search)
{
    const struct vt_wanted_file *wanted = search->wanted;
    const char *symfs = search->finder->import->options->symfs;
    /* With no ".." left, the path stays under the folder. */
    g_autofree char *path = g_canonicalize_filename(wanted->path, "/");
    g_autofree char *name = g_path_get_basename(path);

    if (symfs)
        return try_under(search, symfs, path) || try_under(search, symfs, name);
    return wanted->path[0] == '/' && try_path(search, path, wanted->inode);
}

static bool try_cache(struct search *search)
{
    g_autofree char *id = build_id_text(&search->wanted->build_id);
    g_autofree char *home = g_build_filename(g_get_home_dir(), ".debug", NULL);
    g_autofree char *entry =
        g_strdup_printf("%s/.build-id/%.2s/%s", g_getenv("PERF_BUILDID_DIR") ?: home, id, id + 2);

    return try_under(search, entry, "elf") || try_under(search, entry, "vdso");
}

/* The client is loaded on demand, as libdw does: linking it would add libcurl to every start. */
static bool try_debuginfod(struct search *search)
{
    const struct vt_build_id *id = &search->wanted->build_id;
    const char *urls = g_getenv(DEBUGINFOD_URLS_ENV_VAR);
    void *library = urls && *urls ? dlopen(DEBUGINFOD_SONAME, RTLD_LAZY) : NULL;

    if (!library)
        return false;

    typeof(debuginfod_begin) *begin = dlsym(library, "debuginfod_begin");
    typeof(debuginfod_find_executable) *find = dlsym(library, "debuginfod_find_executable");
    typeof(debuginfod_end) *end = dlsym(library, "debuginfod_end");
    debuginfod_client *client = begin();
    g_autofree char *path = NULL;

    if (!client)
        return false;

    vt_autofd int fd = find(client, id->bytes, (int)id->size, &path);

    end(client);
    return fd >= 0 && try_path(search, path, 0);
}

static const struct vt_stored_file *search_for(struct vt_finder *finder,
                                               const struct vt_wanted_file *wanted)
{
    struct search search = {finder, wanted};
    bool found = (wanted->copy && try_path(&search, wanted->copy, 0)) || try_by_path(&search) ||
                 (wanted->build_id.size && (try_cache(&search) || try_debuginfod(&search)));

    if (!found && search.refusal)
        vt_import_notice(finder->import, "%s", search.refusal);
    else if (!found && wanted->copy)
        vt_import_notice(finder->import, "%s is missing, or is no 64-bit ELF file", wanted->copy);
    g_free(search.refusal);
    return search.found
               ?: vt_store_add_missing(finder->import->store, wanted->path, wanted->build_id.bytes,
                                       wanted->build_id.size);
}

const struct vt_stored_file *vt_finder_find(struct vt_finder *finder,
                                            const struct vt_wanted_file *wanted)
{
    g_autofree char *id = build_id_text(&wanted->build_id);
    g_autofree char *key = g_strdup_printf("%s %" PRIu64 " %s", id, wanted->inode, wanted->path);
    const struct vt_stored_file *file = g_hash_table_lookup(finder->found, key);

    if (!file) {
        file = search_for(finder, wanted);
        g_hash_table_insert(finder->found, g_steal_pointer(&key), (void *)file);
    }
    return file;
}

uint32_t vt_finder_mapping(struct vt_perf_mapping *mapping, void *data)
{
    struct vt_finder *finder = data;
    struct vt_wanted_file wanted = {.path = mapping->path,
                                    .build_id =
                                        vt_build_id(mapping->build_id, mapping->build_id_size),
                                    .inode = mapping->inode};
    const struct vt_build_id *listed = g_hash_table_lookup(finder->build_ids, mapping->path);

    /* The kernel patches its own code as it runs, so no file shows what was traced. */
    if (mapping->pid == VT_PERF_KERNEL_PID) {
        if (g_str_has_prefix(mapping->path, KERNEL_NAME))
            mapping->path = KERNEL_NAME;
        mapping->file_offset = 0;
        return 0;
    }
    if (!wanted.build_id.size && listed)
        wanted.build_id = *listed;
    return vt_finder_find(finder, &wanted)->id;
}

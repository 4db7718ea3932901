#include "lib/image/companions.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <zlib.h>

#include "lib/image/private.h"

#define DEBUG_ROOT "/usr/lib/debug"

/* What a candidate must prove: its build id or, failing that, the CRC-32 of all of it. */
struct proof {
    struct vt_cursor build_id;
    uint32_t crc;
    bool has_crc;
};

static uint32_t file_crc(struct vt_image *image)
{
    uint8_t block[1 << 16];
    uint32_t crc = 0;

    for (uint64_t at = 0; at < image->contents.size; at += sizeof(block)) {
        size_t size = MIN(sizeof(block), image->contents.size - at);

        if (!vt_image_read(image, block, size, at))
            break;
        crc = crc32(crc, block, size);
    }
    return crc;
}

static bool proves(struct vt_image *candidate, const struct proof *proof)
{
    size_t size;
    const uint8_t *id = vt_image_build_id(candidate, &size);

    if (id && vt_cursor_left(&proof->build_id))
        return size == vt_cursor_left(&proof->build_id) && !memcmp(id, proof->build_id.at, size);
    return proof->has_crc && file_crc(candidate) == proof->crc;
}

static struct vt_image *first_proven(const struct vt_image *owner, GPtrArray *paths,
                                     const struct vt_rights *rights, const struct proof *proof)
{
    for (guint i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        g_autoptr(vt_image) candidate = vt_image_new_file(vt_open_as(rights, path), path, NULL);

        if (!candidate || (candidate->status.st_ino == owner->status.st_ino &&
                           candidate->status.st_dev == owner->status.st_dev))
            continue;
        if (proves(candidate, proof))
            return g_steal_pointer(&candidate);
    }
    return NULL;
}

static bool uses_debuginfod(void)
{
    const char *urls = g_getenv(DEBUGINFOD_URLS_ENV_VAR);

    return urls && *urls;
}

static GPtrArray *paths_by_build_id(struct vt_cursor id)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GString) hex = g_string_new(NULL);

    if (vt_cursor_left(&id) < 2)
        return paths;
    while (vt_cursor_left(&id))
        g_string_append_printf(hex, "%02x", (unsigned)vt_cursor_uint(&id, 1));
    g_ptr_array_add(paths,
                    g_strdup_printf(DEBUG_ROOT "/.build-id/%.2s/%s.debug", hex->str, hex->str + 2));
    if (uses_debuginfod()) {
        g_autofree char *usual =
            g_build_filename(g_get_user_cache_dir(), "debuginfod_client", NULL);
        const char *cache = g_getenv(DEBUGINFOD_CACHE_PATH_ENV_VAR) ?: usual;

        g_ptr_array_add(paths, g_build_filename(cache, hex->str, "debuginfo", NULL));
    }
    return paths;
}

/* Only what is filed by build id is also looked for with our own rights: it is there to be found.
 */
static struct vt_image *look_for(const struct vt_image *owner, GPtrArray *paths,
                                 const struct vt_rights *rights, const struct proof *proof)
{
    g_autoptr(GPtrArray) filed = paths_by_build_id(proof->build_id);

    return first_proven(owner, paths, rights, proof)
               ?: rights ? first_proven(owner, filed, NULL, proof)
                         : NULL;
}

static struct vt_image *find_debug_file(struct vt_image *image, const struct vt_rights *rights)
{
    struct vt_cursor link = vt_section_bytes(image, vt_image_section(image, ".gnu_debuglink"));
    const char *name = vt_cursor_string(&link);
    struct proof proof = {.build_id = vt_image_elf(image)->build_id};
    g_autoptr(GPtrArray) paths = paths_by_build_id(proof.build_id);
    g_autofree char *folder = g_path_get_dirname(image->path);

    vt_cursor_take(&link, -(strlen(name) + 1) & 3);
    proof.crc = vt_cursor_uint(&link, 4);
    proof.has_crc = !link.overrun;
    if (proof.has_crc) {
        g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
        g_ptr_array_add(paths, g_build_filename(folder, ".debug", name, NULL));
        g_ptr_array_add(paths, g_build_filename(DEBUG_ROOT, folder, name, NULL));
    }
    return look_for(image, paths, rights, &proof);
}

/* Leaves the cursor on the build id that follows the name. */
static const char *alt_link(struct vt_image *image, struct vt_cursor *link)
{
    *link = vt_section_bytes(image, vt_image_section(image, ".gnu_debugaltlink"));
    return vt_cursor_string(link);
}

static struct vt_image *find_alt_file(struct vt_image *image, const struct vt_rights *rights)
{
    struct proof proof = {0};
    const char *name = alt_link(image, &proof.build_id);

    if (!*name)
        return NULL;

    g_autoptr(GPtrArray) paths = paths_by_build_id(proof.build_id);
    g_autofree char *folder = g_path_get_dirname(image->path);

    g_ptr_array_add(paths, g_build_filename(*name == '/' ? "/" : folder, name, NULL));
    return look_for(image, paths, rights, &proof);
}

static struct vt_image *dwarf_holder(struct vt_image *image)
{
    return image->debug ? image->debug : image;
}

void vt_image_find_companions(struct vt_image *image, const struct vt_rights *rights)
{
    if (!vt_image_holds_dwarf(image))
        image->debug = find_debug_file(image, rights);
    dwarf_holder(image)->alt = find_alt_file(dwarf_holder(image), rights);
}

/* The client is loaded only here, as it brings libcurl and thirty more libraries with it. */
static struct vt_image *download(struct vt_cursor build_id)
{
    void *library = vt_cursor_left(&build_id) ? dlopen(DEBUGINFOD_SONAME, RTLD_LAZY) : NULL;

    if (!library)
        return NULL;

    __typeof__(debuginfod_begin) *begin = dlsym(library, "debuginfod_begin");
    __typeof__(debuginfod_find_debuginfo) *find = dlsym(library, "debuginfod_find_debuginfo");
    __typeof__(debuginfod_end) *end = dlsym(library, "debuginfod_end");
    debuginfod_client *client = begin();

    if (!client)
        return NULL;

    int fd = find(client, build_id.at, (int)vt_cursor_left(&build_id), NULL);

    end(client);
    return vt_image_new_file(fd, "debuginfo", NULL);
}

bool vt_image_fetch_companions(struct vt_image *image)
{
    if (!uses_debuginfod())
        return false;

    g_autoptr(vt_image) debug =
        vt_image_has_dwarf(image) ? NULL : download(vt_image_elf(image)->build_id);
    struct vt_image *holder = debug ? debug : dwarf_holder(image);
    struct vt_cursor alt_id;

    alt_link(holder, &alt_id);

    g_autoptr(vt_image) alt = holder->alt ? NULL : download(alt_id);

    return debug || alt;
}

struct vt_image *vt_image_open_fetching(const char *path, GError **error)
{
    g_autoptr(vt_image) image = vt_image_open(path, error);

    if (image && vt_image_fetch_companions(image))
        return vt_image_open(path, error);
    return g_steal_pointer(&image);
}

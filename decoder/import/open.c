#include "decoder/import/open.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "decoder/import/import.h"
#include "lib/base/io.h"

#define MAGIC_SIZE 8

enum input_kind {
    INPUT_RECORDING,
    INPUT_PERF,
    INPUT_BUNDLE,
    INPUT_SNAPSHOT,
};

struct input {
    enum input_kind kind;
    char *path;
    FILE *file; /* past its magic */
};

static void input_clear(struct input *input)
{
    g_free(input->path);
    g_clear_pointer(&input->file, fclose);
}

typedef struct input vt_input;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(vt_input, input_clear)

/* Replaces the path of a folder by that of the file @name in it, if there is one. */
static bool enter(struct input *input, const char *name)
{
    g_autofree char *path = g_build_filename(input->path, name, NULL);

    if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return false;
    g_free(input->path);
    input->path = g_steal_pointer(&path);
    return true;
}

/* Whether text that starts with @start could be a JSON object, in UTF-8 or not. */
static bool looks_like_json(const char start[MAGIC_SIZE])
{
    for (size_t i = 0; i < MAGIC_SIZE; i++)
        if (!strchr(" \t\r\n\xef\xbb\xbf\xfe\xff", start[i]))
            return start[i] == '{';
    return false;
}

static bool identify_file(struct input *input, GError **error)
{
    g_autofree char *name = g_path_get_basename(input->path);
    char magic[MAGIC_SIZE] = {0};

    input->file = strcmp(input->path, "-") ? fopen(input->path, "re") : fdopen(dup(0), "r");
    if (!input->file || (fread(magic, 1, MAGIC_SIZE, input->file), ferror(input->file)))
        return vt_fail_errno(error, "cannot open %s", input->path);
    if (!memcmp(magic, "2ELIFREP", MAGIC_SIZE))
        return vt_fail(error, VT_ERROR_UNSUPPORTED,
                       "%s is a big-endian perf.data, which vtrace does not read", input->path);
    if (!memcmp(magic, "PERFILE2", MAGIC_SIZE))
        input->kind = INPUT_PERF;
    else if (!memcmp(magic, VT_FORMAT_MAGIC, MAGIC_SIZE))
        input->kind = INPUT_RECORDING;
    else if (!strcmp(name, "snapshot.ini"))
        input->kind = INPUT_SNAPSHOT;
    else if (looks_like_json(magic) || g_str_has_suffix(name, ".json"))
        input->kind = INPUT_BUNDLE;
    return true;
}

static bool identify(struct input *input, const char *path, GError **error)
{
    input->path = g_strdup(path);
    /* `perf record --kcore` makes a folder with the file `data` in it. */
    if (g_file_test(path, G_FILE_TEST_IS_DIR) && !enter(input, "snapshot.ini") &&
        !enter(input, "trace.json") && !enter(input, "data"))
        return vt_fail(error, VT_ERROR_FAILED,
                       "%s is a folder with no snapshot.ini, trace.json or perf data: name a "
                       "recording, an Arm snapshot or an LLDB trace bundle",
                       path);
    return identify_file(input, error);
}

static bool convert(const struct input *input, const struct vt_import_options *options, int fd,
                    bool is_scratch, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(input->path);
    struct vt_import import;
    bool converted;

    vt_import_begin(&import, input->path, options, fd);
    if (is_scratch)
        vt_writer_hurry(import.writer);
    if (input->kind == INPUT_PERF)
        converted = vt_import_perf(&import, input->file, error);
    else if (input->kind == INPUT_BUNDLE)
        converted = vt_import_bundle(&import, input->path, error);
    else
        converted = vt_import_snapshot(&import, folder, error);
    return vt_import_end(&import, converted, error);
}

static int open_scratch_file(GError **error)
{
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "vtrace-XXXXXX", NULL);
    int fd = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);

    if (fd < 0)
        vt_fail_errno(error, "cannot make a scratch file in %s (set TMPDIR to another folder)",
                      g_get_tmp_dir());
    else
        unlink(path);
    return fd;
}

static int duplicate(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

struct vt_reader *vt_import_open(const char *path, const struct vt_import_options *options,
                                 GError **error)
{
    g_auto(vt_input) input = {0};

    if (!identify(&input, path, error))
        return NULL;
    /* The reader also says what is wrong with a file of no known kind. */
    if (input.kind == INPUT_RECORDING)
        return vt_reader_new(duplicate(fileno(input.file)), path, error);

    vt_autofd int fd = open_scratch_file(error);

    if (fd < 0 || !convert(&input, options, duplicate(fd), true, error))
        return NULL;
    return vt_reader_new(duplicate(fd), path, error);
}

bool vt_import_convert(const char *path, const struct vt_import_options *options, int fd,
                       GError **error)
{
    vt_autofd int output = fd;
    g_auto(vt_input) input = {0};

    if (!identify(&input, path, error))
        return false;
    if (input.kind == INPUT_RECORDING)
        return vt_fail(error, VT_ERROR_FAILED,
                       "%s is no perf.data, LLDB trace bundle or Arm snapshot: for plain Intel PT "
                       "packets, use --pt",
                       path);
    return convert(&input, options, duplicate(output), false, error);
}

#include "cli/base/file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/base/out.h"
#include "lib/base/io.h"
#include "lib/recording/format.h"

static bool is_recording(const char *path)
{
    vt_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
    char magic[sizeof(VT_FORMAT_MAGIC) - 1];

    return vt_read_at(fd, magic, sizeof(magic), 0) &&
           !memcmp(magic, VT_FORMAT_MAGIC, sizeof(magic));
}

static bool write_stream(FILE *file, const char *path, vt_write_fn *write, void *data,
                         GError **error)
{
    return write(file, data, error) &&
           ((fflush(file) == 0 && !ferror(file)) || vt_fail_errno(error, "cannot write %s", path));
}

/* The file gets a name only once it is whole, so Ctrl-C leaves nothing behind. */
static bool replace(const char *path, vt_write_fn *write, void *data, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(path);
    g_autofree char *temporary = g_strdup_printf("%s.%08x.part", path, g_random_int());
    int unnamed = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    int fd =
        unnamed >= 0 ? unnamed : open(temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);

    if (fd < 0)
        return vt_fail_errno(error, "cannot create %s", path);

    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", fd);
    FILE *file = fdopen(fd, "w");
    bool written = write_stream(file, path, write, data, error);

    if (written &&
        ((unnamed >= 0 && linkat(AT_FDCWD, link, AT_FDCWD, temporary, AT_SYMLINK_FOLLOW)) ||
         rename(temporary, path)))
        written = vt_fail_errno(error, "cannot create %s", path);
    if (!written)
        unlink(temporary);
    fclose(file);
    return written;
}

bool vt_write_file(const char *path, vt_write_fn *write, void *data, GError **error)
{
    struct stat status;

    if (!strcmp(path, "-"))
        return write_stream(vt_out_open(false).file, "the output", write, data, error);
    if (stat(path, &status))
        return replace(path, write, data, error);
    /* A name for an open descriptor, such as /dev/stdout, is not one to replace. */
    if (S_ISREG(status.st_mode) && !g_str_has_prefix(path, "/dev/std") &&
        !g_str_has_prefix(path, "/dev/fd/")) {
        g_autofree char *target = realpath(path, NULL);

        if (is_recording(path))
            return vt_fail(error, VT_ERROR_USAGE,
                           "%s is a recording, which this would destroy: -i names the input, and "
                           "the output needs another name",
                           path);
        return replace(target ?: path, write, data, error);
    }

    FILE *device = fopen(path, "ae");

    if (!device)
        return vt_fail_errno(error, "cannot write %s", path);

    bool written = write_stream(device, path, write, data, error);

    fclose(device);
    return written;
}

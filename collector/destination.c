#include "collector/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/base/io.h"

#define DEFAULT_LIMIT (4ULL << 30)

bool vt_destination_open(struct vt_destination *destination, const char *path, GError **error)
{
    struct stat status;

    destination->path = path;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode)) {
        destination->fd = open(path, O_WRONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    } else {
        destination->temporary = g_strconcat(path, ".XXXXXX", NULL);
        destination->fd = g_mkstemp_full(destination->temporary, O_WRONLY | O_CLOEXEC, 0600);
    }
    if (destination->fd >= 0)
        return true;
    vt_fail(error, VT_ERROR_FAILED, "cannot write %s: %s; choose another file with -o", path,
            g_strerror(errno));
    g_clear_pointer(&destination->temporary, g_free);
    return false;
}

uint64_t vt_destination_default_limit(const struct vt_destination *destination)
{
    struct statvfs disk;

    /* With no room at all, the first write says so better than a limit would. */
    if (!destination->temporary || fstatvfs(destination->fd, &disk) < 0 || !disk.f_bavail)
        return DEFAULT_LIMIT;
    return MIN(DEFAULT_LIMIT, disk.f_bavail * disk.f_frsize / 2);
}

bool vt_destination_commit(struct vt_destination *destination, GError **error)
{
    if (!destination->temporary)
        return true;

    g_autofree char *old = g_strconcat(destination->path, ".old", NULL);

    if (rename(destination->path, old) < 0 && errno != ENOENT)
        return vt_fail_errno(error, "cannot keep the earlier %s as %s", destination->path, old);
    return rename(destination->temporary, destination->path) == 0 ||
           vt_fail_errno(error, "cannot write %s", destination->path);
}

void vt_destination_close(struct vt_destination *destination)
{
    if (destination->temporary)
        unlink(destination->temporary);
    g_clear_pointer(&destination->temporary, g_free);
    vt_close(&destination->fd);
}

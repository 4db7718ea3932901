#include "lib/base/io.h"

#include <errno.h>
#include <unistd.h>

void vt_close(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static bool transfer(int fd, bool writing, char *data, size_t size, off_t offset)
{
    while (size) {
        ssize_t moved = TEMP_FAILURE_RETRY(writing ? pwrite(fd, data, size, offset)
                                                   : pread(fd, data, size, offset));

        if (moved == 0)
            errno = ENODATA;
        if (moved <= 0)
            return false;
        data += moved;
        offset += moved;
        size -= moved;
    }
    return true;
}

bool vt_read_at(int fd, void *data, size_t size, uint64_t file_offset)
{
    return transfer(fd, false, data, size, (off_t)file_offset);
}

bool vt_write_at(int fd, const void *data, size_t size, uint64_t file_offset)
{
    return transfer(fd, true, (char *)data, size, (off_t)file_offset);
}

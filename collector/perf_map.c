#include "collector/perf_map.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/process.h"
#include "lib/base/io.h"

#define MAX_LINE 4096
#define MAX_FILE_SIZE (256 << 20)

/* /tmp is anyone's, and vtrace may be root: only a plain file of the target's own user will do. */
static FILE *open_map(pid_t tid)
{
    g_autoptr(GHashTable) status = vt_process_status(tid);
    g_autofree char *path = g_strdup_printf("tmp/perf-%ld.map", vt_status_number(status, "NStgid"));
    int fd = vt_process_open_within(tid, path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY);
    struct stat file;

    if (fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_size <= MAX_FILE_SIZE &&
        file.st_uid == vt_status_number(status, "Uid"))
        return fdopen(fd, "r");
    vt_close(&fd);
    return NULL;
}

void vt_perf_map_record(pid_t tid, uint32_t space, struct vt_writer *writer)
{
    struct vt_symbol_record symbol = {.space = space};
    FILE *map = open_map(tid);
    char line[MAX_LINE];
    int name = 0;

    while (map && fgets(line, sizeof(line), map))
        if (sscanf(line, "%" SCNx64 " %" SCNx32 " %n", &symbol.address, &symbol.size, &name) == 2)
            vt_writer_text_record(writer, VT_RECORD_SYMBOL, &symbol, sizeof(symbol),
                                  g_strchomp(line + name));
    if (map)
        fclose(map);
}

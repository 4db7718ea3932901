#include "tests/exact/stepper/maps.h"

#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <stdio.h>

bool vt_step_find_map(pid_t tid, uint64_t address, struct vt_step_map *map)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", tid);
    g_autofree char *text = NULL;

    if (!g_file_get_contents(path, &text, NULL, NULL))
        return false;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        *map->path = '\0';
        if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %*s %*s %4095[^\n]", &map->start,
                   &map->end, &map->file_offset, map->path) >= 3 &&
            address >= map->start && address < map->end)
            return true;
    }
    return false;
}

int vt_step_open_memory(pid_t tid)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/mem", tid);

    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Other tools' recordings, converted and then decoded. */
#include <sys/stat.h>
#include <unistd.h>

#include "tests/fuzz/fuzz.h"

/* A path in a recording is looked for only among the fixtures. */
#define COMMAND "report threads --symfs fixtures"

static void run_perf(struct vt_cursor input)
{
    g_autofree char *path = vt_fuzz_path("perf.data");

    vt_fuzz_write(path, input);
    vt_fuzz_command(COMMAND, path);
}

const struct vt_fuzz_target vt_perf_target = {run_perf};

/* An LLDB bundle or an Arm snapshot. Each part is a file: its name, a NUL and its bytes. */
static void run_folder(struct vt_cursor input)
{
    g_autofree char *folder = vt_fuzz_path("folder");
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    struct vt_cursor part;

    mkdir(folder, 0700);
    while (vt_fuzz_part(&input, &part)) {
        g_autofree char *name = g_strndup(vt_cursor_string(&part), NAME_MAX);

        if (!g_ascii_isalpha(*name) || strchr(name, '/'))
            continue;
        g_ptr_array_add(paths, g_build_filename(folder, name, NULL));
        vt_fuzz_write(paths->pdata[paths->len - 1], part);
    }
    vt_fuzz_command(COMMAND, folder);
    for (guint i = 0; i < paths->len; i++)
        unlink(paths->pdata[i]);
}

const struct vt_fuzz_target vt_folder_target = {run_folder};

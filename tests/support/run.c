#include "tests/support/run.h"

#include <sys/wait.h>
#include <unistd.h>

void vt_enter_scratch(void)
{
    char *folder = g_dir_make_tmp("vtrace-test-XXXXXX", NULL);

    cr_assert(folder && chdir(folder) == 0, "cannot make a scratch folder");
    g_setenv("VT_SCRATCH", folder, TRUE);
    g_setenv("PATH", g_strconcat(VT_BUILD_DIR "/cli:", g_getenv("PATH"), NULL), TRUE);
    /* Criterion would take a child for one of its own workers, and libdw would go online. */
    g_unsetenv("BXFI_MAP");
    g_unsetenv("DEBUGINFOD_URLS");
}

void vt_leave_scratch(void)
{
    vt_run("rm -rf \"$VT_SCRATCH\"");
}

static struct vt_run run_command(char *command)
{
    char *argv[] = {"bash", "-o", "pipefail", "-c", command, NULL};
    struct vt_run run = {0};
    GError *error = NULL;
    int status = 0;

    if (!g_spawn_sync(NULL, argv, NULL, G_SPAWN_SEARCH_PATH, NULL, NULL, &run.out, &run.err,
                      &status, &error))
        cr_assert_fail("cannot run %s: %s", command, error->message);
    run.status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    return run;
}

struct vt_run vt_run(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *command = g_strdup_vprintf(format, args);
    va_end(args);
    return run_command(command);
}

struct vt_run vt_run_ok(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *command = g_strdup_vprintf(format, args);
    va_end(args);

    struct vt_run run = run_command(command);

    cr_assert_eq(run.status, 0, "`%s` exited with %d:\n%.2000s\n%.4000s", command, run.status,
                 run.out, run.err);
    return run;
}

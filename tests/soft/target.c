#include "tests/soft/target.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_US (60 * G_USEC_PER_SEC)

static void die_with_test(G_GNUC_UNUSED void *data)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    setpgid(0, 0);
}

GPid vt_start(const char *format, ...)
{
    va_list args;
    GPid pid = 0;

    va_start(args, format);
    char *argv[] = {"bash", "-c", g_strconcat("exec ", g_strdup_vprintf(format, args), NULL), NULL};
    va_end(args);
    cr_assert(g_spawn_async(NULL, argv, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD,
                            die_with_test, NULL, &pid, NULL));
    return pid;
}

int vt_finish(GPid pid)
{
    int status = 0;

    cr_assert_eq(waitpid(pid, &status, 0), pid);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void vt_await(const char *format, ...)
{
    gint64 deadline = g_get_monotonic_time() + PATIENCE_US;
    va_list args;

    va_start(args, format);
    char *condition = g_strdup_vprintf(format, args);
    va_end(args);
    while (vt_run("%s", condition).status) {
        cr_assert_lt(g_get_monotonic_time(), deadline, "never came true: %s\n%s", condition,
                     vt_run("tail -n 5 out err").out);
        g_usleep(5000);
    }
}

GPid vt_start_target(const char *command)
{
    vt_run_ok("rm -f stop out");

    GPid pid = vt_start("%s >out", command);

    vt_await("grep -qs ready out");
    return pid;
}

void vt_finish_target(GPid pid)
{
    vt_run_ok("touch stop");

    int status = vt_finish(pid);

    cr_assert_str_eq(vt_run_ok("cat out").out, "ready\ndone\n");
    cr_assert_eq(status, 0);
}

void vt_assert_untouched(GPid pid)
{
    vt_await("! grep -hs 'TracerPid:.[1-9]' /proc/%d/task/*/status | grep .", pid);
    cr_assert_str_eq(
        vt_run(
            "cat /proc/%d/maps <(ls -l /proc/%d/fd) | grep -E 'memfd:vtrace|^55[34][0-9a-f]{9}-'",
            pid, pid)
            .out,
        "");
}

int64_t vt_calls(const char *function)
{
    json_object *report = vt_report("functions");

    for (size_t i = 0; i < vt_length(report, "rows"); i++)
        if (!strcmp(vt_string(vt_item(report, "rows", i), "function"), function))
            return vt_int(vt_item(report, "rows", i), "calls");
    return 0;
}

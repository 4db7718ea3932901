#include "collector/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "collector/record.h"
#include "lib/base/io.h"

bool vt_launch_find(struct vt_launch *launch, const char *name, int *status, GError **error)
{
    launch->executable = g_find_program_in_path(name);
    if (launch->executable)
        return true;
    if (strchr(name, '/') && access(name, F_OK) == 0) {
        *status = VT_STATUS_CANNOT_RUN;
        return vt_fail(error, VT_ERROR_FAILED, "cannot run %s: %s", name,
                       g_file_test(name, G_FILE_TEST_IS_DIR)
                           ? "it is a directory"
                           : "permission denied; it is not executable");
    }
    *status = VT_STATUS_NOT_FOUND;
    return vt_fail(error, VT_ERROR_FAILED, "%s: command not found; %s", name,
                   strchr(name, '/') ? "there is no such file" : "check its spelling and PATH");
}

static G_NORETURN void run_child(char **command, int go_fd, int result_fd)
{
    pid_t tracer;

    if (TEMP_FAILURE_RETRY(read(go_fd, &tracer, sizeof(tracer))) != sizeof(tracer))
        _exit(VT_STATUS_OWN_FAILURE);
    /* Yama lets only ancestors trace, and the supervisor is a sibling. */
    prctl(PR_SET_PTRACER, tracer);
    /* Probes are in place by the time that this returns, and one on read() must not count it. */
    if (syscall(SYS_write, result_fd, "", 1) < 0 ||
        TEMP_FAILURE_RETRY(syscall(SYS_read, go_fd, &tracer, 1)) != 1)
        _exit(VT_STATUS_OWN_FAILURE);
    execvp(command[0], command);

    int cause = errno;

    if (write(result_fd, &cause, sizeof(cause)) < 0)
        _exit(VT_STATUS_OWN_FAILURE);
    _exit(cause == ENOENT ? VT_STATUS_NOT_FOUND : VT_STATUS_CANNOT_RUN);
}

bool vt_launch_fork(struct vt_launch *launch, char **command, GError **error)
{
    int go[2], result[2];

    if (pipe2(go, O_CLOEXEC) < 0 || pipe2(result, O_CLOEXEC) < 0 || (launch->pid = fork()) < 0)
        return vt_fail_errno(error, "cannot start %s", command[0]);
    if (launch->pid == 0) {
        close(go[1]);
        run_child(command, go[0], result[1]);
    }
    close(go[0]);
    close(result[1]);
    launch->go_fd = go[1];
    launch->result_fd = result[0];
    return true;
}

bool vt_launch_admit(struct vt_launch *launch, GError **error)
{
    pid_t self = getpid();
    char ready;

    return (write(launch->go_fd, &self, sizeof(self)) > 0 &&
            read(launch->result_fd, &ready, 1) == 1) ||
           vt_fail(error, VT_ERROR_FAILED, "%s was killed before it started", launch->executable);
}

void vt_launch_release(struct vt_launch *launch)
{
    if (write(launch->go_fd, "", 1) < 0)
        g_debug("the command has already died");
    vt_close(&launch->go_fd);
}

bool vt_launch_result(struct vt_launch *launch, GError **error)
{
    int cause = 0;
    bool failed = read(launch->result_fd, &cause, sizeof(cause)) > 0;

    vt_close(&launch->result_fd);
    return !failed ||
           vt_fail(error, VT_ERROR_FAILED, "cannot run %s: %s", launch->executable,
                   cause == ENOENT ? "its interpreter does not exist" : g_strerror(cause));
}

void vt_launch_close(struct vt_launch *launch)
{
    g_clear_pointer(&launch->executable, g_free);
    vt_close(&launch->go_fd);
    vt_close(&launch->result_fd);
}

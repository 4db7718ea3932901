#include "collector/record.h"

#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/attach.h"
#include "collector/jvm/agent.h"
#include "collector/metrics.h"
#include "collector/supervisor.h"
#include "lib/base/io.h"
#include "lib/base/units.h"

#define SIGNALLED 128

static int catch_signals(void)
{
    static const int caught[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR2, SIGCHLD};
    sigset_t signals;

    sigemptyset(&signals);
    for (size_t i = 0; i < G_N_ELEMENTS(caught); i++)
        sigaddset(&signals, caught[i]);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

static int next_signal(int signals)
{
    struct signalfd_siginfo info = {0};

    return read(signals, &info, sizeof(info)) < 0 ? 0 : (int)info.ssi_signo;
}

static bool asks_to_stop(int signal)
{
    return signal && signal != SIGCHLD && signal != SIGUSR2;
}

/* Passes the signal @request on. Returns whether another asked for the recording to end. */
static bool wait_for_supervisor(int supervisor, int signals, int request)
{
    struct pollfd ready[] = {{supervisor, POLLIN}, {signals, POLLIN}};
    bool interrupted = false;

    while (TEMP_FAILURE_RETRY(poll(ready, G_N_ELEMENTS(ready), -1)) > 0 && !ready[0].revents) {
        int signal = next_signal(signals);

        if (signal == request) {
            send(supervisor, "", 1, MSG_DONTWAIT);
        } else if (asks_to_stop(signal)) {
            shutdown(supervisor, SHUT_WR);
            interrupted = true;
        }
    }
    return interrupted;
}

/* A terminal's Ctrl-C reaches the command by itself; vtrace never signals it. */
static void wait_for_command(const struct vt_record_options *options, pid_t pid, int signals,
                             bool interrupted, struct vt_record_result *result)
{
    enum {
        PATIENCE_MS = 500
    };
    struct pollfd ready = {signals, POLLIN};
    int status = 0;

    while (!waitpid(pid, &status, WNOHANG)) {
        if (poll(&ready, 1, interrupted ? PATIENCE_MS : -1) == 0) {
            g_autofree char *message =
                g_strdup_printf("tracing has stopped; waiting for %s (%d) to exit. Signal vtrace "
                                "again to leave it running",
                                options->command[0], pid);

            options->say(message);
            interrupted = false;
            continue;
        }

        int signal = next_signal(signals);

        if (asks_to_stop(signal) && !waitpid(pid, &status, WNOHANG)) {
            /* Long enough for the command to die of the same Ctrl-C. */
            poll(&ready, 1, PATIENCE_MS);
            result->status = SIGNALLED + signal;
            if (!waitpid(pid, &status, WNOHANG))
                return;
        }
        if (asks_to_stop(signal))
            break;
    }
    result->signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    result->status = result->signal ? SIGNALLED + result->signal : WEXITSTATUS(status);
}

static bool supervise(const struct vt_record_options *options, struct vt_launch *launch,
                      struct vt_destination *destination, struct vt_record_result *result,
                      GError **error)
{
    struct vt_record_result *shared =
        mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    vt_autofd int signals = catch_signals();
    int sockets[2];

    if (shared == MAP_FAILED || signals < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) < 0)
        return vt_fail_errno(error, "cannot start the supervisor");

    pid_t supervisor = fork();

    if (supervisor < 0)
        return vt_fail_errno(error, "cannot start the supervisor");
    close(sockets[supervisor ? 1 : 0]);
    if (supervisor == 0) {
        close(signals);
        vt_supervise(options, launch, destination, sockets[1], shared);
    }
    vt_launch_close(launch);

    bool interrupted =
        wait_for_supervisor(sockets[0], signals, options->watcher ? SIGHUP : SIGUSR2);

    *result = *shared;
    close(sockets[0]);
    munmap(shared, sizeof(*shared));
    if (!result->lingers)
        waitpid(supervisor, NULL, 0);
    if (options->command)
        wait_for_command(options, launch->pid, signals, interrupted, result);
    result->end_ns = vt_now_ns();
    return true;
}

bool vt_record(const struct vt_record_options *options, struct vt_record_result *result,
               GError **error)
{
    g_auto(vt_destination) destination = {.fd = -1};
    g_auto(vt_launch) launch = {options->pid, NULL, -1, -1};

    *result = (struct vt_record_result){VT_STATUS_OWN_FAILURE};
    if (options->command ? !vt_launch_find(&launch, options->command[0], &result->status, error)
                         : !vt_attach_check(options->pid, error))
        return false;

    g_autoptr(vt_agent) agent =
        options->watcher ? NULL : vt_agent_place(options, launch.executable);

    launch.agent = agent;
    if (options->values && options->command && !agent &&
        !vt_specs_check_program(options->values, launch.executable, error))
        return false;
    if (options->metrics && options->command &&
        !vt_metrics_bind_program(options->metrics, launch.executable, error))
        return false;
    return (options->watcher || vt_destination_open(&destination, options->output, error)) &&
           (!options->command ||
            vt_launch_fork(&launch, agent ? agent->command : options->command, error)) &&
           supervise(options, &launch, &destination, result, error);
}

#include "collector/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <glib-unix.h>
#include <inttypes.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "collector/budget.h"
#include "collector/filter.h"
#include "collector/flight.h"
#include "collector/jvm/jvm.h"
#include "collector/markers.h"
#include "collector/metrics.h"
#include "collector/preamble.h"
#include "collector/process.h"
#include "lib/base/io.h"
#include "lib/base/lock.h"
#include "lib/base/units.h"

#define PROGRESS_MS 250
/* Long enough for each thread to report the moment itself. */
#define SAVE_DELAY_MS 2

struct supervisor {
    struct vt_session session; /* first, so that a session leads back here */
    struct vt_launch *launch;
    struct vt_destination *destination;
    struct vt_record_result *result;
    struct vt_sources sources;
    struct vt_budget *budget;
    struct vt_flight *flight;
    uint64_t saves;
    guint duration_timer;
    struct vt_watching *watching; /* while the sources run, with metrics */

    GMutex lock; /* for these */
    bool ending;
    const char *ending_reason;
    GError *error;
    const char *save_reason; /* while one is pending */
    uint64_t save_ns;
};

static struct supervisor *supervisor_of(struct vt_session *session)
{
    return (struct supervisor *)session;
}

void vt_session_notice(struct vt_session *session, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    session->options->say(message);
}

static void end(struct supervisor *supervisor, const char *reason)
{
    VT_LOCKED(&supervisor->lock);

    if (!supervisor->ending)
        supervisor->ending_reason = reason;
    supervisor->ending = true;
    g_main_context_wakeup(NULL);
}

static bool is_ending(struct supervisor *supervisor)
{
    VT_LOCKED(&supervisor->lock);

    return supervisor->ending;
}

void vt_session_abort(struct vt_session *session, GError *error)
{
    struct supervisor *supervisor = supervisor_of(session);

    g_mutex_lock(&supervisor->lock);
    if (!supervisor->error)
        supervisor->error = g_steal_pointer(&error);
    g_mutex_unlock(&supervisor->lock);
    g_clear_error(&error);
    end(supervisor, NULL);
}

bool vt_signal_is_crash(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
           signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS;
}

void vt_session_end(struct vt_session *session, const char *reason)
{
    end(supervisor_of(session), reason);
}

static void save(struct supervisor *supervisor)
{
    struct vt_session *session = &supervisor->session;

    vt_sources_flush(&supervisor->sources);
    vt_flight_save(supervisor->flight, supervisor->save_ns);
    vt_session_notice(session, "saved snapshot %" PRIu64 ", as %s", ++supervisor->saves,
                      supervisor->save_reason);
    if (supervisor->saves >= session->options->snapshots)
        end(supervisor, "the last snapshot was saved");

    VT_LOCKED(&supervisor->lock);

    supervisor->save_reason = NULL;
}

static gboolean on_save(void *data)
{
    save(data);
    return G_SOURCE_REMOVE;
}

/* What comes up while a save is pending is in that save. */
void vt_session_save(struct vt_session *session, uint64_t time_ns, const char *reason)
{
    struct supervisor *supervisor = supervisor_of(session);
    VT_LOCKED(&supervisor->lock);

    if (!supervisor->flight || supervisor->save_reason ||
        supervisor->saves >= session->options->snapshots)
        return;
    supervisor->save_reason = reason;
    supervisor->save_ns = time_ns;
    vt_flight_hold(supervisor->flight);
    g_timeout_add(SAVE_DELAY_MS, on_save, supervisor);
}

static void on_writer_failed(const GError *error, void *data)
{
    vt_session_abort(data, g_error_copy(error));
}

static gboolean on_duration(void *data)
{
    ((struct supervisor *)data)->duration_timer = 0;
    end(data, "the duration was over");
    return G_SOURCE_REMOVE;
}

static gboolean on_target_exit(G_GNUC_UNUSED int fd, G_GNUC_UNUSED GIOCondition condition,
                               void *data)
{
    end(data, "the target exited");
    return G_SOURCE_REMOVE;
}

static gboolean on_signal(G_GNUC_UNUSED int fd, G_GNUC_UNUSED GIOCondition condition, void *data)
{
    end(data, "vtrace was told to stop");
    return G_SOURCE_REMOVE;
}

static void start_budget(struct supervisor *supervisor)
{
    double percent = supervisor->session.options->budget_percent;

    if (percent)
        supervisor->budget = vt_budget_new(&supervisor->sources, percent);
}

static void stop_sources(struct supervisor *supervisor)
{
    if (supervisor->budget)
        supervisor->result->overhead_percent = vt_budget_free(g_steal_pointer(&supervisor->budget));
    if (supervisor->watching)
        vt_watching_pause(supervisor->watching);
    vt_sources_stop(&supervisor->sources);
}

/* Metrics that do not fit the target leave the old ones running. */
static void reload(struct supervisor *supervisor)
{
    struct vt_session *session = &supervisor->session;
    const struct vt_watcher *watcher = session->options->watcher;
    struct vt_places *places = supervisor->watching ? watcher->load(watcher->tap.data) : NULL;
    GError *error = NULL;

    if (!places)
        return;
    if (vt_metrics_bind_process(places, session, &error))
        stop_sources(supervisor);
    watcher->settle(watcher->tap.data, places, error);
    if (error) {
        g_error_free(error);
        return;
    }
    session->metrics = places;
    session->launched = false;
    if (session->linger)
        vt_session_end(session, "a blocked thread kept the probes from being changed");
    else if (vt_sources_start(&supervisor->sources, session, &error))
        start_budget(supervisor);
    else
        vt_session_abort(session, error);
}

static gboolean on_front_end(int fd, GIOCondition condition, void *data)
{
    char request;

    if (read(fd, &request, 1) <= 0)
        return on_signal(fd, condition, data);
    if (((struct supervisor *)data)->session.options->watcher)
        reload(data);
    else
        vt_session_save(data, vt_now_ns(), "vtrace received SIGUSR2");
    return G_SOURCE_CONTINUE;
}

static gboolean on_progress(void *data)
{
    const struct vt_session *session = data;
    struct vt_writer_totals totals = vt_writer_totals(session->writer);

    vt_writer_flush(session->writer);
    session->options->progress(&totals);
    return G_SOURCE_CONTINUE;
}

static guint milliseconds(uint64_t time_ns)
{
    return (guint)MIN((time_ns + VT_MS - 1) / VT_MS, G_MAXUINT);
}

void vt_session_restart_duration(struct vt_session *session)
{
    struct supervisor *supervisor = supervisor_of(session);
    uint64_t duration_ns = session->options->duration_ns;

    g_clear_handle_id(&supervisor->duration_timer, g_source_remove);
    if (duration_ns)
        supervisor->duration_timer =
            g_timeout_add(milliseconds(duration_ns), on_duration, supervisor);
}

static void commit(struct supervisor *supervisor)
{
    GError *error = NULL;

    supervisor->result->saved = vt_destination_commit(supervisor->destination, &error);
    if (error)
        vt_session_abort(&supervisor->session, error);
}

/* The target is running, and the sources are on it. */
static void begin_tracing(struct supervisor *supervisor)
{
    start_budget(supervisor);
    if (supervisor->session.metrics)
        supervisor->watching = vt_watching_new(&supervisor->session, &supervisor->sources);
    vt_session_restart_duration(&supervisor->session);
    g_timeout_add(PROGRESS_MS, on_progress, &supervisor->session);
    if (!is_ending(supervisor))
        commit(supervisor);
}

static bool start_sources(struct supervisor *supervisor)
{
    struct vt_session *session = &supervisor->session;
    GError *error = NULL;

    supervisor->result->start_ns = vt_now_ns();
    if (is_ending(supervisor))
        return false;
    if ((!session->options->command &&
         ((!session->jvm && !vt_preamble_check_values(session, &error)) ||
          (session->metrics && !vt_metrics_bind_process(session->metrics, session, &error)))) ||
        !vt_sources_start(&supervisor->sources, session, &error)) {
        vt_session_abort(session, error);
        return false;
    }
    if (session->jvm)
        vt_jvm_set_source(session->jvm, supervisor->sources.kind);
    vt_preamble_write(session, supervisor->sources.kind, supervisor->result->start_ns);
    return !is_ending(supervisor);
}

static gboolean attach(void *data)
{
    struct supervisor *supervisor = data;
    struct vt_session *session = &supervisor->session;
    const struct vt_record_options *options = session->options;
    g_autofree char *name = vt_process_thread_name(session->pid);
    g_autofree char *mode =
        options->budget_percent
            ? g_strdup_printf("in bursts, within a budget of %g%%", options->budget_percent)
            : g_strdup("in full");

    if (!start_sources(supervisor))
        return G_SOURCE_REMOVE;
    begin_tracing(supervisor);
    if (!options->command && !options->watcher)
        vt_session_notice(session, "recording %s (%d) %s%s", name, session->pid, mode,
                          options->duration_ns ? "" : "; Ctrl-C stops");
    return G_SOURCE_REMOVE;
}

static gboolean on_exec(G_GNUC_UNUSED int fd, G_GNUC_UNUSED GIOCondition condition, void *data)
{
    struct supervisor *supervisor = data;
    GError *error = NULL;

    if (!vt_launch_result(supervisor->launch, &error)) {
        supervisor->result->exec_failed = true;
        vt_session_abort(&supervisor->session, error);
    } else if (supervisor->session.launched) {
        begin_tracing(supervisor);
    } else {
        g_timeout_add(milliseconds(supervisor->session.options->delay_ns), attach, supervisor);
    }
    return G_SOURCE_REMOVE;
}

static void launch_command(struct supervisor *supervisor)
{
    GError *error = NULL;

    if (!vt_launch_admit(supervisor->launch, &error)) {
        vt_session_abort(&supervisor->session, error);
    } else if (supervisor->session.launched ? start_sources(supervisor) : !is_ending(supervisor)) {
        g_unix_fd_add_full(G_PRIORITY_HIGH, supervisor->launch->result_fd, G_IO_IN | G_IO_HUP,
                           on_exec, supervisor, NULL);
        vt_launch_release(supervisor->launch);
    }
}

/* Out of the terminal's reach, and holding nothing that a pipeline would wait for. */
static void settle_in(struct supervisor *supervisor)
{
    vt_autofd int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    struct rlimit files;
    sigset_t signals;

    prctl(PR_SET_NAME, "vtrace-super");
    setpgid(0, 0);
    signal(SIGTTOU, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    g_unix_fd_add(signalfd(-1, &signals, SFD_CLOEXEC), G_IO_IN, on_signal, supervisor);
}

static void write_end(struct supervisor *supervisor, uint64_t end_ns)
{
    struct vt_record_result *result = supervisor->result;
    const GError *error = supervisor->error;
    bool has_budget = supervisor->session.options->budget_percent;
    struct vt_end_record record = {end_ns, error ? VT_END_EARLY : 0,
                                   MAX((uint32_t)(result->overhead_percent * 1e4), has_budget)};

    vt_writer_text_record(supervisor->session.writer, VT_RECORD_END, &record, sizeof(record),
                          error ? error->message : supervisor->ending_reason);
    vt_writer_flush(supervisor->session.writer);
    result->totals = vt_writer_totals(supervisor->session.writer);
}

/* What was asked for and never came about. */
static void check_outcome(struct supervisor *supervisor)
{
    struct vt_session *session = &supervisor->session;
    g_autoptr(GError) unmatched = NULL;
    GError *error = NULL;

    if (session->options->values && !vt_specs_all_matched(session->options->values, &unmatched))
        vt_session_notice(session, "%s", unmatched->message);
    if (!vt_markers_finish(session->markers, &error) ||
        (supervisor->sources.kind == VT_SOURCE_SOFT &&
         !vt_filter_all_matched(session->filter, &error)))
        vt_session_abort(session, error);
}

static void finish(struct supervisor *supervisor)
{
    struct vt_session *session = &supervisor->session;
    struct vt_record_result *result = supervisor->result;

    session->options->progress(NULL);
    vt_close(&supervisor->launch->go_fd);
    stop_sources(supervisor);
    g_clear_pointer(&supervisor->watching, vt_watching_end);

    uint64_t end_ns = vt_now_ns();

    if (result->saved && !supervisor->saves)
        vt_session_save(session, end_ns, supervisor->ending_reason ?: "tracing ended");
    if (supervisor->save_reason)
        save(supervisor);
    g_clear_pointer(&supervisor->flight, vt_flight_free);
    if (!supervisor->error && result->saved)
        check_outcome(supervisor);
    else if (!supervisor->error)
        vt_fail(&supervisor->error, VT_ERROR_FAILED, "%s before tracing began",
                supervisor->ending_reason);
    g_clear_pointer(&session->jvm, vt_jvm_stop);
    vt_store_close(session->store);
    write_end(supervisor, end_ns);
    result->cut_short =
        !vt_writer_close(session->writer, supervisor->error ? NULL : &supervisor->error);
    vt_destination_close(supervisor->destination);
    if (supervisor->error) {
        result->failed = !result->saved || supervisor->error->code != VT_ERROR_LIMIT;
        g_strlcpy(result->message, supervisor->error->message, sizeof(result->message));
    }
    result->lingers = session->linger;
    result->finished = true;
}

void vt_supervise(const struct vt_record_options *options, struct vt_launch *launch,
                  struct vt_destination *destination, int front_end,
                  struct vt_record_result *result)
{
    struct supervisor supervisor = {
        {options, launch->pid, options->command && !options->delay_ns, launch->executable},
        launch,
        destination,
        result};
    struct vt_session *session = &supervisor.session;
    uint64_t limit =
        options->max_size ? options->max_size : vt_destination_default_limit(destination);

    settle_in(&supervisor);
    session->writer = options->watcher
                          ? vt_writer_new_live(&options->watcher->tap)
                          : vt_writer_new(dup(destination->fd), limit, on_writer_failed, session);
    session->metrics = options->metrics;
    session->store = vt_store_new(session->writer, true);
    vt_store_pace(session->store, options->budget_percent / 100 / 4);
    session->markers = vt_markers_new(session);
    session->filter = options->filters ? vt_filter_new(options->filters) : NULL;
    supervisor.flight =
        options->last_size ? vt_flight_new(session->writer, options->last_size) : NULL;
    g_unix_fd_add(front_end, G_IO_IN | G_IO_HUP, on_front_end, &supervisor);
    g_unix_fd_add(pidfd_open(session->pid, 0), G_IO_IN, on_target_exit, &supervisor);
    if (launch->agent)
        session->jvm = vt_jvm_start(session, launch->agent);
    else if (options->command && !options->watcher)
        vt_jvm_watch_for_strays(session);
    if (options->command)
        launch_command(&supervisor);
    else
        g_timeout_add(milliseconds(options->delay_ns), attach, &supervisor);
    while (!is_ending(&supervisor))
        g_main_context_iteration(NULL, TRUE);
    finish(&supervisor);

    dup2(STDOUT_FILENO, STDERR_FILENO);
    close(front_end);
    if (session->linger)
        session->linger(session->linger_data);
    _exit(0);
}

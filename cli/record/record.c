/* `vtrace record`: what it tells the user, and how it exits. */
#include <inttypes.h>
#include <unistd.h>

#include "cli/base/out.h"
#include "cli/command.h"
#include "cli/record/arguments.h"
#include "collector/record.h"
#include "lib/base/units.h"

#define ERASE_LINE "\r\033[K"

static void say(const char *message)
{
    vt_say("%s", message);
}

static void append_count(GString *text, uint64_t count, const char *noun)
{
    g_autofree char *number = vt_format_rounded(count);

    g_string_append_printf(text, "%s%s %s%s", text->len ? ", " : "", count ? number : "no", noun,
                           count == 1 ? "" : "s");
}

static char *describe(const struct vt_writer_totals *totals)
{
    GString *text = g_string_new(NULL);

    /* Hardware does not count them. */
    if (totals->instructions)
        append_count(text, totals->instructions, "instruction");
    append_count(text, totals->threads, "thread");
    append_count(text, totals->samples, "value sample");
    append_count(text, totals->gaps, "gap");
    return g_string_free(text, FALSE);
}

static void show_progress(const struct vt_writer_totals *totals)
{
    g_autofree char *contents = totals ? describe(totals) : NULL;
    g_autofree char *size = totals ? g_format_size(totals->bytes) : NULL;

    if (totals)
        fprintf(stderr, ERASE_LINE "vtrace: %s (%s)\r", contents, size);
    else
        fputs(ERASE_LINE, stderr);
}

static void hide_progress(G_GNUC_UNUSED const struct vt_writer_totals *totals)
{
}

static void explain_cut(const struct vt_record_options *options,
                        const struct vt_record_result *result)
{
    uint64_t traced_ns =
        result->totals.last_trace_ns - MIN(result->start_ns, result->totals.last_trace_ns);
    uint64_t run_ns = result->end_ns - result->start_ns;
    g_autofree char *traced = vt_format_time(traced_ns);
    g_autofree char *share =
        options->command
            ? g_strdup_printf(", %.0f%% of the run", 100.0 * (double)traced_ns / (double)run_ns)
            : g_strdup("");

    vt_say("%s; tracing stopped there, and the target ran on untraced\n"
           "the recording covers the first %s%s; %s",
           result->message, traced, share,
           result->failed ? "what it holds can be read"
                          : "raise --max-size, or sample with --budget");
}

static void summarise(const struct vt_record_options *options,
                      const struct vt_record_result *result)
{
    g_autofree char *contents = describe(&result->totals);
    g_autofree char *size = g_format_size(result->totals.bytes);
    g_autofree char *overhead = options->budget_percent
                                    ? g_strdup_printf(", %.1f%% overhead", result->overhead_percent)
                                    : g_strdup("");

    if (result->signal && result->signal != SIGINT && result->signal != SIGPIPE)
        vt_say("%s was killed by SIG%s (%s)", options->command[0],
               sigabbrev_np(result->signal) ?: "RT", g_strsignal(result->signal));
    if (result->cut_short)
        explain_cut(options, result);
    vt_say("%s%s -> %s (%s)", contents, overhead, options->output, size);
}

static int exit_status(const struct vt_record_arguments *arguments,
                       const struct vt_record_result *result, GError **error)
{
    if (!result->finished)
        vt_fail(error, VT_ERROR_FAILED, "the supervisor process died; the target ran on untraced%s",
                result->saved ? ", and the recording is cut short" : "");
    else if (!result->saved || (result->failed && !result->cut_short))
        vt_fail(error, VT_ERROR_FAILED, "%s", result->message);
    else if (arguments->strict && (result->cut_short || result->totals.gaps))
        vt_fail(error, VT_ERROR_FAILED,
                "--strict: the trace is incomplete; see `vtrace report gaps`");
    else if (!result->failed)
        return result->status;
    return result->exec_failed ? result->status : VT_STATUS_OWN_FAILURE;
}

static int run(int argc, char **argv, GError **error)
{
    struct vt_record_arguments arguments = {0};
    struct vt_record_options *options = &arguments.options;
    struct vt_record_result result;

    if (!vt_record_arguments_parse(&arguments, argc, argv, error))
        return VT_STATUS_OWN_FAILURE;
    options->say = say;
    /* A command has the terminal to itself. */
    options->progress = !options->command && isatty(STDERR_FILENO) ? show_progress : hide_progress;
    if (!vt_record(options, &result, error))
        return result.status;
    if (result.finished && result.saved)
        summarise(options, &result);
    return exit_status(&arguments, &result, error);
}

const struct vt_command vt_record_command = {"record", "trace a command, or a running process",
                                             run};

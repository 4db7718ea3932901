/* `vtrace watch`. */
#include <fcntl.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/metrics/forecast.h"
#include "cli/metrics/rows.h"
#include "cli/record/arguments.h"
#include "cli/report/view.h"
#include "collector/bpf/source.h"
#include "collector/process.h"
#include "collector/record.h"
#include "lib/base/lock.h"
#include "lib/base/units.h"

#define LOOK_NS (500 * VT_MS)
#define LOOK_BUDGET_PERCENT 20
#define MIN_INTERVAL_NS (10 * VT_MS)
#define CLEAR_SCREEN "\033[H\033[J"

static const char usage_text[] =
    "Usage: vtrace watch --metrics FILE [OPTIONS] -p PID\n"
    "       vtrace watch --metrics FILE [OPTIONS] -- COMMAND [ARG...]\n\n"
    "Measures a running program, and shows the figures each second. SIGHUP reloads FILE.\n";

static const char examples[] =
    "  vtrace watch --metrics io -p 4242              its reads and writes, live\n"
    "  vtrace watch --metrics my.vtm --dry-run -p 4242    what that would cost\n"
    "  vtrace watch --metrics alloc,locks --json -- ./app\n";

/* A burst's events, which wait for the record that weighs them. */
struct held {
    struct vt_chunk_header header;
    GBytes *bytes;
};

struct watch {
    struct vt_record_options options;
    GPtrArray *names;
    bool json;
    bool dry_run;
    struct vt_out out;
    uint64_t start_ns;

    GMutex lock; /* for the rest */
    struct vt_places *places;
    struct vt_metric_feed *feed;
    GQueue held;
    GHashTable *previous; /* each row's value at the last tick */
    uint64_t previous_ns;
};

static void on_record(const struct vt_record *record, void *data)
{
    struct watch *watch = data;
    VT_LOCKED(&watch->lock);

    if (record->kind == VT_RECORD_METRIC_FILE && !watch->previous_ns)
        watch->previous_ns = watch->start_ns = vt_now_ns();
    vt_metric_feed_record(watch->feed, record);
}

static void on_chunk(const struct vt_chunk_header *header, struct vt_cursor bytes, void *data)
{
    struct watch *watch = data;

    if (header->kind != VT_CHUNK_EVENTS && header->kind != VT_CHUNK_HITS)
        return;

    VT_LOCKED(&watch->lock);

    if (header->kind == VT_CHUNK_EVENTS && watch->options.budget_percent)
        g_queue_push_tail(
            &watch->held,
            g_memdup2(&(struct held){*header, g_bytes_new(bytes.at, vt_cursor_left(&bytes))},
                      sizeof(struct held)));
    else
        vt_metric_feed_chunk(watch->feed, header, bytes);
}

static void release_held(struct watch *watch, bool all)
{
    for (struct held *held; (held = g_queue_peek_head(&watch->held)) &&
                            (all || vt_now_ns() > held->header.end_ns + MIN_INTERVAL_NS);) {
        vt_metric_feed_chunk(
            watch->feed, &held->header,
            vt_cursor(g_bytes_get_data(held->bytes, NULL), g_bytes_get_size(held->bytes)));
        g_bytes_unref(held->bytes);
        g_free(g_queue_pop_head(&watch->held));
    }
}

/* While it runs, a rate is that since the last tick. */
static void set_rates(struct watch *watch, struct vt_table *table, uint64_t now_ns)
{
    for (size_t i = 0; i < vt_table_length(table); i++) {
        json_object *row = vt_table_row(table, i);
        char *key = g_strjoin(" ", vt_row_text(row, "metric"), vt_row_text(row, "focus"),
                              vt_row_text(row, "function"), NULL);
        const double *before = g_hash_table_lookup(watch->previous, key);
        double value = vt_row_real(row, "value");

        vt_row_set_real(row, "per_second",
                        (value - (before && *before <= value ? *before : 0)) * VT_SECOND /
                            (double)(now_ns - watch->previous_ns));
        g_hash_table_insert(watch->previous, key, g_memdup2(&value, sizeof(value)));
    }
    watch->previous_ns = now_ns;
}

static void print(struct watch *watch, struct vt_table *table, double seconds, bool last)
{
    struct vt_out *out = &watch->out;

    if (watch->json) {
        vt_row_set_count(table->document, "format", 1);
        vt_row_set_text(table->document, "view", table->name);
        vt_row_set(table->document, "exact", json_object_new_boolean(table->exact));
        vt_row_set_real(table->document, "seconds", seconds);
        vt_row_set(table->document, "last", json_object_new_boolean(last));
        fprintf(out->file, "%s\n", vt_row_json(table->document));
        return;
    }
    /* A command's own output stays on the screen. */
    if (out->width && !watch->options.command && !watch->dry_run)
        fputs(CLEAR_SCREEN, out->file);
    vt_print(out, VT_STYLE_BOLD, "%s %.1f s\n", last ? "In all, after" : "After", seconds);
    if (watch->dry_run)
        vt_table_print_rows(table, NULL, out);
    else
        vt_view_print(&vt_metrics_view, table, out);
    vt_table_print_notes(table, out);
    fputs(last ? "" : "\n", out->file);
}

static bool is_gone(uint32_t tid)
{
    return vt_process_state((pid_t)tid) == 'X';
}

static struct vt_table *tabulate(struct watch *watch, uint64_t now_ns, bool last)
{
    double seconds = (double)(now_ns - watch->start_ns) / VT_SECOND;
    size_t most = watch->json ? 0 : vt_metrics_view.text_rows;
    struct vt_table *table = vt_table_new(vt_metrics_view.name, vt_metrics_view.columns, most);
    bool with_series = last || !watch->json;

    vt_metrics_add_rows(watch->feed->evaluator, seconds, with_series, table);
    table->limit += most > 0;
    vt_metrics_add_cost(watch->feed, seconds, with_series, table);
    if (!last)
        set_rates(watch, table, now_ns);
    return table;
}

static bool on_tick(void *data, bool last)
{
    struct watch *watch = data;
    VT_LOCKED(&watch->lock);
    uint64_t now_ns = MAX(watch->feed->cost.time_ns, watch->start_ns + 1);

    release_held(watch, last);
    if (last)
        vt_metric_feed_finish(watch->feed, now_ns);
    else
        vt_metric_feed_reap(watch->feed, is_gone);
    if (watch->dry_run && !last)
        return true;

    g_autoptr(vt_table) table = watch->dry_run
                                    ? vt_forecast(watch->feed, now_ns - watch->start_ns,
                                                  watch->options.source == VT_SOURCE_SOFT)
                                    : tabulate(watch, now_ns, last);

    print(watch, table, (double)(now_ns - watch->start_ns) / VT_SECOND, last);
    return !fflush(watch->out.file);
}

static void refuse_reload(const GError *error)
{
    vt_say("%s\nthe earlier metrics stay in place", error->message);
}

static struct vt_places *on_load(void *data)
{
    g_autoptr(GError) error = NULL;
    struct vt_places *places = vt_places_load(((struct watch *)data)->names, false, &error);

    if (places && vt_places_program(places)->uses_cpu_clock &&
        ((struct watch *)data)->options.source != VT_SOURCE_SOFT) {
        g_clear_pointer(&places, vt_places_free);
        vt_fail(&error, VT_ERROR_UNSUPPORTED, "CPU timers need `vtrace watch --source soft`");
    }
    if (error)
        refuse_reload(error);
    return places;
}

static void on_settle(void *data, struct vt_places *places, const GError *error)
{
    struct watch *watch = data;
    VT_LOCKED(&watch->lock);

    if (error) {
        refuse_reload(error);
        vt_places_free(places);
        return;
    }
    release_held(watch, true);
    watch->feed = vt_metric_feed_change(watch->feed, vt_places_program(places), vt_now_ns());
    vt_places_free(watch->places);
    watch->places = places;
    vt_say("reloaded the metrics");
}

static void say(const char *message)
{
    vt_say("%s", message);
}

static void hide_progress(G_GNUC_UNUSED const struct vt_writer_totals *totals)
{
}

static bool parse_source(const char *text, void *target, GError **error)
{
    int choice = vt_option_choose(text, (const char *[]){"auto", "uprobes", "soft", NULL}, error);
    struct vt_record_options *options = target;

    options->any_source = choice == 0;
    options->source = choice == 2 ? VT_SOURCE_SOFT : VT_SOURCE_NONE;
    return choice >= 0;
}

static void choose_source(struct watch *watch)
{
    struct vt_record_options *options = &watch->options;
    g_autoptr(GError) refusal = NULL;

    if (options->any_source && vt_places_program(watch->places)->uses_cpu_clock)
        vt_fail(&refusal, VT_ERROR_UNSUPPORTED, "uprobes have no CPU clock");
    else if (options->any_source)
        vt_uprobe_source.check(&refusal);
    if (refusal) {
        vt_say("%s; probing in software", refusal->message);
        options->source = VT_SOURCE_SOFT;
    }
    options->any_source = false;
}

static bool parse(struct watch *watch, struct vt_watcher *watcher, int argc, char **argv,
                  GError **error)
{
    struct vt_record_options *options = &watch->options;
    uint64_t pid = 0;
    bool full = false;
    const struct vt_option table[] = {
        {"metrics", 0, "FILE", vt_option_texts, watch->names,
         "a metric file, or io, alloc, locks or calls; may be repeated"},
        {"pid", 'p', "PID", vt_option_count, &pid, "watch a running process; Ctrl-C stops"},
        {"json", 0, NULL, vt_option_flag, &watch->json, "print a line of JSON each time"},
        {"interval", 0, "TIME", vt_option_time, &watcher->interval_ns, "between two tables (1s)"},
        {"duration", 0, "TIME", vt_option_time, &options->duration_ns, "stop after this long"},
        {"source", 0, "NAME", parse_source, options,
         "uprobes, soft, or auto for the first that is permitted"},
        {"budget", 0, "PERCENT", vt_option_budget, &options->budget_percent,
         "sample the costliest probes to slow the target by at most this (2 with -p)"},
        {"full", 0, NULL, vt_option_flag, &full, "count every hit (the default for a command)"},
        {"dry-run", 0, NULL, vt_option_flag, &watch->dry_run,
         "list the probes, and predict their cost from half a second of the target"},
        {0},
    };
    char **command = vt_options_parse(&(struct vt_usage){usage_text, examples, table, NULL, true},
                                      argc, argv, error);

    if (!command)
        return false;
    if (!watch->names->len)
        return vt_fail(error, VT_ERROR_USAGE, "name what to measure, as in --metrics io");
    if (!*command == !pid || pid > G_MAXINT)
        return vt_fail(error, VT_ERROR_USAGE, "give either a command after --, or -p PID");
    if (full && options->budget_percent)
        return vt_fail(error, VT_ERROR_USAGE, "--full and --budget exclude each other");
    if (watcher->interval_ns < MIN_INTERVAL_NS || watcher->interval_ns > 86400 * VT_SECOND)
        return vt_fail(error, VT_ERROR_USAGE, "--interval: give from 10ms to 24h");
    options->command = *command ? command : NULL;
    options->pid = (pid_t)pid;
    if (pid && !full && !options->budget_percent)
        options->budget_percent = VT_ATTACH_BUDGET_PERCENT;
    return (options->metrics = watch->places = vt_places_load(watch->names, false, error));
}

static int run(int argc, char **argv, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    struct watch watch = {{.any_source = true, .say = say, .progress = hide_progress}, names};
    struct vt_watcher watcher = {
        {on_record, on_chunk, &watch}, VT_SECOND, on_tick, on_load, on_settle};
    struct vt_record_options *options = &watch.options;
    struct vt_record_result result;

    if (!parse(&watch, &watcher, argc, argv, error))
        return VT_EXIT_FAILED;
    choose_source(&watch);
    if (watch.dry_run) {
        options->duration_ns = options->duration_ns ?: LOOK_NS;
        options->budget_percent = options->source == VT_SOURCE_SOFT ? 0 : LOOK_BUDGET_PERCENT;
    }
    options->watcher = &watcher;
    watch.out = vt_out_open(false);
    /* The supervisor gives up its standard output. */
    watch.out.file = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w");
    if (!watch.out.file)
        return !vt_fail_errno(error, "cannot write to standard output");
    watch.feed = vt_metric_feed_new(vt_places_program(watch.places), vt_now_ns());
    watch.previous = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    if (!vt_record(options, &result, error))
        return VT_EXIT_FAILED;
    if (!result.finished)
        return !vt_fail(error, VT_ERROR_FAILED, "the supervisor process died; the target ran on");
    if (result.failed)
        return !vt_fail(error, VT_ERROR_FAILED, "%s", result.message);
    if (options->command && result.status)
        vt_say("%s exited with status %d", *options->command, result.status);
    return VT_EXIT_OK;
}

const struct vt_command vt_watch_command = {"watch", "show live metrics of a command or a process",
                                            run};

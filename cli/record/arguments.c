#include "cli/record/arguments.h"

#include "cli/base/options.h"
#include "collector/markers.h"

#define DEFAULT_LAST_SIZE (16 << 20)
#define DEFAULT_KEEP_SLOWEST 100
#define MAX_VALUE_PERIOD 1000000000
#define MIN_MAX_SIZE (64 << 10)

static const char usage_text[] =
    "Usage: vtrace record [OPTIONS] -- COMMAND [ARG...]\n"
    "       vtrace record [OPTIONS] -p PID\n"
    "\n"
    "Records the branches that a program takes, with samples of its values. A command is traced\n"
    "in full, with its children; a running process is traced in short bursts.";

static const char examples[] =
    "  vtrace record -- gzip -9 -k big.txt       trace a command; then run `vtrace report`\n"
    "  vtrace record -p 4242 --duration 10s      sample a live server, within 2% overhead\n"
    "  vtrace record --during compact -- ./db    trace one phase of a long run\n"
    "  vtrace record -p 4242 --trigger handle --slower-than 50ms\n"
    "                                            keep what led up to a slow request\n"
    "  vtrace record -V parse:len --value-period 1 -- ./app\n"
    "                                            keep `len` at every call of parse()";

/* What needs another look before it becomes an option. */
struct given {
    uint64_t pid;
    uint64_t value_period;
    bool full;
    bool no_values;
    GPtrArray *values;
    GPtrArray *filters;
};

static bool parse_source(const char *text, void *target, GError **error)
{
    static const char *const names[] = {"none", "soft", "intel-pt", "coresight", "auto", NULL};
    struct vt_record_options *options = target;
    int index = vt_option_choose(text, names, error);

    options->any_source = !strcmp(text, "auto");
    options->source = (enum vt_source)index;
    return index >= 0;
}

static bool parse_memory(const char *text, void *target, GError **error)
{
    int index = text ? vt_option_choose(text, (const char *[]){"windows", "full", NULL}, error) : 0;

    *(enum vt_memory_capture *)target = VT_MEMORY_WINDOWS + index;
    return index >= 0;
}

bool vt_option_budget(const char *text, void *target, GError **error)
{
    const double *percent = target;

    return vt_option_percent(text, target, error) &&
           ((*percent > 0 && *percent <= 100) ||
            vt_fail(error, VT_ERROR_USAGE, "give a percentage above 0 and up to 100"));
}

static bool parse_max_size(const char *text, void *target, GError **error)
{
    return vt_option_size(text, target, error) &&
           (*(uint64_t *)target >= MIN_MAX_SIZE ||
            vt_fail(error, VT_ERROR_USAGE, "give at least 64K"));
}

static bool parse_number(const char *text, void *target, GError **error)
{
    *(uint64_t *)target = 0;
    return !strcmp(text, "0") || vt_option_count(text, target, error);
}

/* C++ names have a # too, as in {lambda#1}. */
static bool parse_start(const char *text, void *target, GError **error)
{
    struct vt_record_options *options = target;
    const char *mark = strrchr(text, '#');
    bool counted = mark && !strchr(mark, '}');

    options->markers[VT_ROLE_START] = counted ? g_strndup(text, mark - text) : text;
    return !counted || vt_option_count(mark + 1, &options->start_call, error);
}

static bool records_in_flight(const struct vt_record_options *options)
{
    return options->last_size || options->markers[VT_ROLE_TRIGGER];
}

static char **to_list(GPtrArray *texts)
{
    if (!texts->len) {
        g_ptr_array_unref(texts);
        return NULL;
    }
    g_ptr_array_add(texts, NULL);
    return (char **)g_ptr_array_free(texts, FALSE);
}

static bool check(const struct vt_record_options *options, const struct given *given,
                  GError **error)
{
    const struct {
        bool wrong;
        const char *message;
    } rules[] = {
        {!options->command && !given->pid, "nothing to record: give a command after --, or -p PID"},
        {options->command && given->pid, "give a command or -p PID, not both"},
        {given->pid > G_MAXINT, "-p: that is not a process id"},
        {given->full && options->budget_percent, "--full and --budget exclude each other"},
        {options->budget_percent && (records_in_flight(options) || vt_markers_are_given(options)),
         "--last, --trigger, --start-at, --stop-at and --during must see every call, so they "
         "exclude --budget"},
        {options->slower_than_ns && !options->markers[VT_ROLE_TRIGGER],
         "--slower-than needs a --trigger to time"},
        {options->snapshots && !records_in_flight(options),
         "--snapshots needs --last or --trigger"},
        {options->memory && !options->any_source && options->source != VT_SOURCE_SOFT,
         "--memory needs the soft source, as hardware traces no data: leave --source out"},
        {options->memory && given->filters->len, "--memory must see every load to call a store "
                                                 "dead, so it excludes --filter: try --during"},
        {given->no_values && given->values->len, "--no-values and --value exclude each other"},
        {given->value_period && !given->values->len, "--value-period needs a --value to apply to"},
        {given->value_period > MAX_VALUE_PERIOD, "--value-period: give at most 1000000000"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++)
        if (rules[i].wrong)
            return vt_fail(error, VT_ERROR_USAGE, "%s", rules[i].message);
    return true;
}

static bool finish(struct vt_record_options *options, const struct given *given, GError **error)
{
    bool valid = check(options, given, error);
    g_autofree char **values = to_list(given->values);

    options->filters = to_list(given->filters);
    if (options->memory) {
        options->any_source = false;
        options->source = VT_SOURCE_SOFT;
    }
    options->pid = (pid_t)given->pid;
    options->value_period = given->value_period;
    options->default_values = !given->no_values;
    if (records_in_flight(options)) {
        options->last_size = options->last_size ?: DEFAULT_LAST_SIZE;
        options->snapshots = options->snapshots ?: 1;
    }
    if (given->pid && !given->full && !options->budget_percent && !options->last_size &&
        !vt_markers_are_given(options))
        options->budget_percent = VT_ATTACH_BUDGET_PERCENT;
    if (!valid || !values)
        return valid;
    options->values = vt_specs_parse(values, error);
    return options->values;
}

bool vt_record_arguments_parse(struct vt_record_arguments *arguments, int argc, char **argv,
                               GError **error)
{
    struct vt_record_options *options = &arguments->options;
    struct given given = {.values = g_ptr_array_new(), .filters = g_ptr_array_new()};
    g_autoptr(GPtrArray) metrics = g_ptr_array_new();
    const struct vt_option table[] = {
        {"output", 'o', "FILE", vt_option_text, &options->output,
         "the recording (vtrace.data); an existing one becomes FILE.old"},
        {"pid", 'p', "PID", vt_option_count, &given.pid,
         "attach to a running process; Ctrl-C detaches"},
        {"source", 0, "NAME", parse_source, options,
         "auto, intel-pt, coresight, soft, or none for values only"},
        {"max-size", 0, "SIZE", parse_max_size, &options->max_size,
         "stop tracing at this file size (4G, or half the free disk)"},
        {"strict", 0, NULL, vt_option_flag, &arguments->strict,
         "exit 125 if the trace has a gap or was cut short"},
        {.help = "How much to trace"},
        {"full", 0, NULL, vt_option_flag, &given.full, "every branch (the default for a command)"},
        {"budget", 0, "PERCENT", vt_option_budget, &options->budget_percent,
         "bursts that slow the target by at most this (2 with -p)"},
        {"delay", 0, "TIME", vt_option_time, &options->delay_ns, "start after this long"},
        {"duration", 0, "TIME", vt_option_time, &options->duration_ns, "stop after this long"},
        {"filter", 0, "MODULE|FUNC", vt_option_texts, given.filters, "trace only this code"},
        {"start-at", 0, "FUNC[#N]", parse_start, options,
         "start in all threads at the first call of FUNC, or the Nth"},
        {"stop-at", 0, "FUNC", vt_option_text, &options->markers[VT_ROLE_STOP],
         "stop at the next call of FUNC"},
        {"during", 0, "FUNC", vt_option_text, &options->markers[VT_ROLE_DURING],
         "trace only calls of FUNC, with their callees"},
        {.help = "Flight recorder"},
        {"last", 0, "SIZE", vt_option_size, &options->last_size,
         "keep only the newest SIZE (16M); save it on SIGUSR2, a crash or exit"},
        {"trigger", 0, "FUNC", vt_option_text, &options->markers[VT_ROLE_TRIGGER],
         "also save when FUNC is called"},
        {"slower-than", 0, "TIME", vt_option_time, &options->slower_than_ns,
         "but only after a call of it that took this long"},
        {"snapshots", 0, "N", vt_option_count, &options->snapshots, "stop after N saves (1)"},
        {.help = "Values"},
        {"value", 'V', "SPEC", vt_option_texts, given.values,
         "also sample this: parse:len, parse:return, parse:req->size"},
        {"value-period", 0, "N", vt_option_count, &given.value_period,
         "sample one in N hits of each --value (adaptive)"},
        {"keep-slowest", 0, "N", parse_number, &options->keep_slowest,
         "also keep each --value of the N costliest calls (100)"},
        {"no-values", 0, NULL, vt_option_flag, &given.no_values, "take no values"},
        {"metrics", 0, "FILE", vt_option_texts, metrics,
         "also evaluate these metrics: a file, or io, alloc, locks or calls"},
        {"memory", 0, "[=full]", parse_memory, &options->memory,
         "also record loads, stores and operands, in windows or in full"},
        {0},
    };

    options->output = "vtrace.data";
    options->any_source = true;
    options->keep_slowest = DEFAULT_KEEP_SLOWEST;

    char **command = vt_options_parse(&(struct vt_usage){usage_text, examples, table, NULL, true},
                                      argc, argv, error);

    options->command = command && command[0] ? command : NULL;
    return command && finish(options, &given, error) &&
           (!metrics->len || (options->metrics = vt_places_load(metrics, false, error)));
}

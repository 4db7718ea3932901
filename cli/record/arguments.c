#include "cli/record/arguments.h"

#include "cli/base/options.h"

#define ATTACH_BUDGET_PERCENT 2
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

static bool parse_budget(const char *text, void *target, GError **error)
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
    options->pid = (pid_t)given->pid;
    options->value_period = given->value_period;
    options->default_values = !given->no_values;
    if (given->pid && !given->full && !options->budget_percent)
        options->budget_percent = ATTACH_BUDGET_PERCENT;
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
        {"budget", 0, "PERCENT", parse_budget, &options->budget_percent,
         "bursts that slow the target by at most this (2 with -p)"},
        {"delay", 0, "TIME", vt_option_time, &options->delay_ns, "start after this long"},
        {"duration", 0, "TIME", vt_option_time, &options->duration_ns, "stop after this long"},
        {"filter", 0, "MODULE|FUNC", vt_option_texts, given.filters, "trace only this code"},
        {.help = "Values"},
        {"value", 'V', "SPEC", vt_option_texts, given.values,
         "also sample this: parse:len, parse:return, parse:req->size"},
        {"value-period", 0, "N", vt_option_count, &given.value_period,
         "sample one in N hits of each --value (adaptive)"},
        {"no-values", 0, NULL, vt_option_flag, &given.no_values, "take no values"},
        {0},
    };

    options->output = "vtrace.data";
    options->any_source = true;

    char **command = vt_options_parse(&(struct vt_usage){usage_text, examples, table, NULL, true},
                                      argc, argv, error);

    options->command = command && command[0] ? command : NULL;
    return command && finish(options, &given, error);
}

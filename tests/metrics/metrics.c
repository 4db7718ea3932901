/* Metrics against a program's own totals and strace, from both back ends, live and recorded. */
#include <signal.h>
#include <unistd.h>

#include "tests/soft/target.h"

#define WORKERS " -- " VT_PROGRAM("metrics/workers")
#define METRICS " --metrics " VT_SOURCE_DIR "/tests/metrics/programs/workers.vtm "
#define COUNT(name, function)                                                                      \
    "metric " name " { foreach f in functions(\"" function "\") { at f.entry { add 1; } } }"

TestSuite(metrics, .init = vt_enter_scratch, .fini = vt_leave_scratch, .timeout = 120);

static void need_uprobes(void)
{
    if (geteuid())
        cr_skip_test("uprobes need root");
}

static json_object *find_metric(json_object *report, const char *metric, const char *focus)
{
    for (size_t i = 0; i < vt_length(report, "rows"); i++) {
        json_object *row = vt_item(report, "rows", i);

        if (!strcmp(vt_string(row, "metric"), metric) && !strcmp(vt_string(row, "focus"), focus))
            return row;
    }
    return NULL;
}

static double value_of(json_object *report, const char *metric, const char *focus)
{
    json_object *row = find_metric(report, metric, focus);

    cr_assert(row, "no %s for %s in %s", metric, focus, json_object_to_json_string(report));
    return vt_double(row, "value");
}

static json_object *last_line(const char *file)
{
    return json_tokener_parse(vt_run_ok("grep '^{' %s | tail -n 1", file).out);
}

/* Its three sleeps of 20 ms are each followed by one of 300 ms, which no timer may run into. */
static void assert_totals(json_object *report)
{
    char **lines = g_strsplit(g_strchomp(vt_run_ok("grep -v '^{' out").out), "\n", 0);

    cr_assert_eq(g_strv_length(lines), 11);
    for (char **line = lines; *line; line++) {
        char **words = g_strsplit(*line, " ", 0);

        cr_assert_eq(value_of(report, words[0], words[1]), strtod(words[2], NULL), "%s, not %g",
                     *line, value_of(report, words[0], words[1]));
    }
    cr_assert_geq(value_of(report, "diving", "all"), 59);
    cr_assert_lt(value_of(report, "diving", "all"), 350);
    cr_assert_gt(value_of(report, "vtrace_cost", "all"), 0);
    cr_assert(json_object_get_boolean(vt_field(report, "exact")), "%s",
              json_object_to_json_string(vt_field(report, "notes")));
}

static void check_source(const char *live, const char *recorded)
{
    vt_run_ok("vtrace watch --json --source %s" METRICS WORKERS " >>out", live);
    assert_totals(last_line("out"));
    vt_run_ok("vtrace record --source %s" METRICS WORKERS " >out", recorded);
    assert_totals(vt_report("metrics"));
    vt_run_ok("vtrace report --html page.html && grep -q '\"view\":\"metrics\"' page.html");
}

Test(metrics, soft_counts_what_the_program_does)
{
    check_source("soft", "soft");
}

Test(metrics, so_do_uprobes)
{
    need_uprobes();
    check_source("uprobes", "none");
}

Test(metrics, those_without_values_can_be_evaluated_on_any_trace)
{
    vt_run_ok(VT_RECORD WORKERS);

    json_object *report = vt_report("metrics --metrics calls");

    cr_assert_eq(vt_int(vt_row(report, "function", "handle"), "value"), 5000);
    cr_assert_eq(vt_int(vt_row(report, "function", "dive"), "value"), 18);
    vt_assert_contains(vt_run("vtrace report metrics" METRICS).err, "a trace holds no such value");
    vt_assert_contains(vt_run("vtrace report metrics").err, "without metrics");
}

Test(metrics, a_cpu_timer_leaves_sleep_out)
{
    vt_run_ok("echo 'metric cpu { foreach f in functions(\"dive\") { at f.entry { start cpu; } "
              "at f.return { stop cpu; } } }' >m; vtrace watch --json --metrics m" WORKERS
              " >>out");
    cr_assert_gt(value_of(last_line("out"), "cpu", "all"), 0);
    cr_assert_lt(value_of(last_line("out"), "cpu", "all"), 0.05);
}

Test(metrics, io_agrees_with_strace_and_the_other_installed_ones_run)
{
    const char *command = "sort -o sorted /usr/share/common-licenses/GPL-3 /usr/include/stdio.h";
    const char *sum = "awk '/^p?%s(64)?\\(/ { n += $NF; calls++ } END { print %s }' trace";

    vt_run_ok("strace -o trace -e trace=read,pread64,write %s", command);
    for (int uprobes = 0; uprobes < 1 + !geteuid(); uprobes++) {
        vt_run_ok("vtrace watch --json --source %s --metrics io,alloc,locks -- %s >out",
                  uprobes ? "uprobes" : "soft", command);

        json_object *report = last_line("out");
        const char *checks[][3] = {{"io_read_bytes", "read", "n"},
                                   {"io_reads", "read", "calls"},
                                   {"io_write_bytes", "write", "n"},
                                   {"io_writes", "write", "calls"}};

        for (size_t i = 0; i < G_N_ELEMENTS(checks); i++) {
            char *theirs = vt_run_ok("%s", g_strdup_printf(sum, checks[i][1], checks[i][2])).out;

            cr_assert_eq(value_of(report, checks[i][0], "all"), strtod(theirs, NULL),
                         "%s: %g, not %s", checks[i][0], value_of(report, checks[i][0], "all"),
                         theirs);
        }
        cr_assert_gt(value_of(report, "alloc_bytes", "all"), 35000);
        cr_assert(find_metric(report, "lock_wait", "all"));
    }
}

static void reload(GPid watcher, const char *text, const char *awaited)
{
    cr_assert(g_file_set_contents("m", text, -1, NULL));
    kill(watcher, SIGHUP);
    vt_await("%s", awaited);
}

static void change_metrics_of_redis(const char *source)
{
    GPid server =
        vt_start("-a redis-server redis-check-rdb --port 0 --unixsocket socket --save '' >log");

    vt_await("redis-cli -s socket ping | grep -q PONG");

    GPid load =
        vt_start("bash -c 'until test -e stop; do redis-benchmark -s socket -n 2000 -c 4 -q "
                 "incr count >>load 2>&1 || exit 1; echo >>batches; done'");

    cr_assert(g_file_set_contents("m", COUNT("reads", "read"), -1, NULL));

    GPid watcher = vt_start(
        "vtrace watch --full --json --interval 50ms --source %s --metrics m -p %d >out 2>err",
        source, server);

    vt_await("grep -q '\"reads\"[^}]*\"value\":[1-9]' out");
    reload(watcher, COUNT("reads", "read") COUNT("more", "write"),
           "grep -q '\"more\"[^}]*\"value\":[1-9]' out");
    reload(watcher, COUNT("more", "no_such_function"), "grep -q 'stay in place' err");
    reload(watcher, COUNT("changed", "epoll_wait"),
           "grep -q '\"changed\"[^}]*\"value\":[1-9]' out");
    kill(watcher, SIGINT);
    cr_assert_eq(vt_finish(watcher), 0);
    cr_assert_null(find_metric(last_line("out"), "reads", "all"));
    vt_assert_untouched(server);
    vt_run_ok("touch stop");
    cr_assert_eq(vt_finish(load), 0);
    vt_run_ok("test $(redis-cli -s socket get count) = $(($(wc -l <batches) * 2000))");
    kill(server, SIGTERM);
    cr_assert_eq(vt_finish(server), 0);
}

Test(metrics, redis_fails_no_request_as_they_change_under_soft)
{
    change_metrics_of_redis("soft");
}

Test(metrics, nor_under_uprobes)
{
    need_uprobes();
    change_metrics_of_redis("uprobes");
}

Test(metrics, past_the_budget_only_the_costliest_probes_are_sampled)
{
    need_uprobes();
    cr_assert(g_file_set_contents("m", COUNT("hot", "stepped") COUNT("rare", "printf"), -1, NULL));
    vt_run_ok("vtrace watch --json --budget 5 --metrics m -- " VT_PROGRAM(
        "values/caller") " stepped 20000000 8 >>out");

    json_object *report = last_line("out");

    cr_assert(json_object_get_boolean(vt_field(find_metric(report, "hot", "all"), "estimated")));
    cr_assert_not(
        json_object_get_boolean(vt_field(find_metric(report, "rare", "all"), "estimated")));
    cr_assert_eq(value_of(report, "rare", "all"), 1);
    cr_assert_not(json_object_get_boolean(vt_field(report, "exact")));
}

Test(metrics, a_dry_run_lists_the_probes_and_leaves_the_target)
{
    GPid pid = vt_start_target(VT_SOFT("busy"));

    cr_assert(g_file_set_contents("m", COUNT("compares", "compare"), -1, NULL));
    vt_run_ok("vtrace watch --dry-run --json --source soft --metrics m -p %d >look", pid);
    cr_assert_gt(vt_int(vt_row(last_line("look"), "function", "compare"), "hits_per_second"), 0);
    cr_assert_gt(vt_double(last_line("look"), "slowdown"), 0);
    vt_assert_untouched(pid);
    vt_finish_target(pid);
}

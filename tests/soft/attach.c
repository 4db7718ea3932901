/* Attaching to live processes: servers, budgets, refusals, and vtrace being killed. */
#include <gio/gio.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/soft/target.h"

#define CYCLES 200

TestSuite(attach, .init = vt_enter_scratch, .fini = vt_leave_scratch, .timeout = 300);

static int free_port(void)
{
    g_autoptr(GSocket) socket = g_socket_new(G_SOCKET_FAMILY_IPV4, G_SOCKET_TYPE_STREAM, 0, NULL);

    cr_assert(
        g_socket_bind(socket, g_inet_socket_address_new_from_string("127.0.0.1", 0), FALSE, NULL));
    return g_inet_socket_address_get_port(
        G_INET_SOCKET_ADDRESS(g_socket_get_local_address(socket, NULL)));
}

/* Returns the instructions that were traced. */
static int64_t cycle(const GPid *pids, size_t count)
{
    int64_t instructions = 0;

    for (int i = 0; i < CYCLES; i++) {
        bool counted = i % 40 == 1;

        vt_run_ok(VT_RECORD "--no-values -p %d %s --duration %dms", pids[i / 2 % count],
                  i % 2 ? "--full" : "", counted ? 300 : 20);
        if (counted)
            instructions += vt_int(vt_item(vt_report("summary"), "rows", 0), "instructions");
    }
    for (size_t i = 0; i < count; i++)
        vt_assert_untouched(pids[i]);
    return instructions;
}

Test(attach, redis_fails_no_request)
{
    int port = free_port();
    GPid server =
        vt_start("-a redis-server redis-check-rdb --bind 127.0.0.1 --port %d --save '' >log", port);

    vt_await("redis-cli -p %d ping | grep -q PONG", port);

    GPid load = vt_start("bash -c 'for i in {1..3000}; do test -e stop && exit; "
                         "redis-benchmark -p %d -n 10000 -c 8 -q incr count >>out 2>&1 || exit 1; "
                         "echo >>batches; done; exit 1'",
                         port);

    cr_assert_gt(cycle(&server, 1), 0);
    vt_run_ok("touch stop");
    cr_assert_eq(vt_finish(load), 0);
    vt_run_ok("test $(redis-cli -p %d get count) = $(($(wc -l <batches) * 10000))", port);
    kill(server, SIGTERM);
    cr_assert_eq(vt_finish(server), 0);
}

Test(attach, nginx_fails_no_request)
{
    int port = free_port();

    vt_run_ok("echo 'daemon off; worker_processes 2; pid pid; error_log log notice; events {} http "
              "{ access_log off; "
              "client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; "
              "scgi_temp_path .; "
              "server { listen 127.0.0.1:%d reuseport; return 200 hello; } }' >conf",
              port);

    GPid pids[3] = {vt_start("setpriv --pdeathsig TERM " VT_BUILD_DIR
                             "/unpacked/usr/sbin/nginx -p \"$PWD\" -e log -c conf")};

    vt_await("test $(pgrep -c -P %d) = 2", pids[0]);
    cr_assert_eq(sscanf(vt_run_ok("pgrep -P %d", pids[0]).out, "%d %d", &pids[1], &pids[2]), 2);

    GPid load = vt_start("wrk -t1 -c16 -d280s --timeout 30s http://127.0.0.1:%d/ >out", port);

    cr_assert_gt(cycle(pids, 3), 0);
    kill(load, SIGINT);
    cr_assert_eq(vt_finish(load), 0);
    vt_run_ok(
        "grep 'requests in' out && ! grep -E 'errors|Non-2xx' out && ! grep -E 'exited|alert' log");
    kill(pids[0], SIGTERM);
    cr_assert_eq(vt_finish(pids[0]), 0);
}

Test(attach, killing_vtrace_at_any_moment_leaves_the_target_whole)
{
    GRand *random = g_rand_new_with_seed(4);
    GPid pid = vt_start_target(VT_SOFT("signals") " 1000");
    int opened = 0;

    for (int i = 0; i < CYCLES; i++) {
        GPid recorder = vt_start(VT_RECORD "--no-values -o %d.data -p %d %s 2>err", i, pid,
                                 i % 2 ? "--full" : "--budget 50");

        g_usleep(g_rand_int_range(random, 0, 60000));
        kill(recorder, SIGKILL);
        cr_assert_eq(vt_finish(recorder), 128 + SIGKILL, "%s", vt_run("cat err out").out);
        vt_await("! pgrep -r RSD -f '^vtrace record.* -p %d '", pid);
        vt_assert_untouched(pid);
        opened += !*vt_run_ok("if test -e %d.data; then vtrace report threads -i %d.data "
                              ">/dev/null && rm %d.data; else echo; fi",
                              i, i, i)
                        .out;
    }
    cr_assert_gt(opened, 0);
    vt_finish_target(pid);
}

Test(attach, a_busy_target_outlives_the_supervisor)
{
    for (int i = 0; i < 5; i++) {
        GPid pid = vt_start_target(VT_SOFT("busy"));
        GPid recorder = vt_start(VT_RECORD "--full -p %d 2>err", pid);

        vt_await("vtrace report functions 2>&1 | grep compare");
        vt_run_ok("pkill -KILL -P %d", recorder);
        cr_assert_eq(vt_finish(recorder), 125);
        vt_assert_contains(vt_run_ok("cat err").out, "supervisor");
        g_usleep(50000);
        vt_finish_target(pid);
        cr_assert_not(json_object_get_boolean(vt_field(vt_report("functions"), "exact")));
        vt_run_ok("rm vtrace.data");
    }
}

Test(attach, signals_and_the_targets_exit_end_the_recording)
{
    const int signals[] = {SIGINT, SIGTERM, 0};
    GPid pid = vt_start_target(VT_SOFT("busy"));

    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++) {
        GPid recorder = vt_start(VT_RECORD "--budget 20 -p %d 2>err%zu", pid, i);

        vt_await("grep -qs 'recording busy' err%zu && "
                 "vtrace report functions --json | grep '\"compare\",[^}]*\"calls\":[1-9]'",
                 i);
        if (signals[i])
            kill(recorder, signals[i]);
        else
            vt_finish_target(pid);
        cr_assert_eq(vt_finish(recorder), 0);
        cr_assert_gt(vt_calls("compare"), 0);
        if (signals[i])
            vt_assert_untouched(pid);
    }
}

static double path_share(json_object *paths, const char *function, const char *lines)
{
    double all = 0, these = 0;

    for (size_t i = 0; i < vt_length(paths, "rows"); i++) {
        json_object *row = vt_item(paths, "rows", i);

        if (strcmp(vt_string(row, "function"), function))
            continue;
        all += vt_double(row, "count");
        these += strcmp(vt_string(row, "lines"), lines) ? 0 : vt_double(row, "count");
    }
    return 100 * these / all;
}

Test(attach, a_budgeted_profile_agrees_with_the_full_one)
{
    GPid pid = vt_start_target(VT_PROGRAM("soft/mixed"));

    vt_run_ok(VT_RECORD "-p %d --full --duration 1s -o full.data", pid);
    vt_run_ok(VT_RECORD "-p %d --budget 20 --duration 6s", pid);
    vt_finish_target(pid);

    json_object *full = vt_report("functions --top 10 -i full.data"),
                *sampled = vt_report("functions --top 10");
    json_object *full_paths = vt_report("paths -i full.data"), *sampled_paths = vt_report("paths");
    int named = 0;

    cr_assert_not(json_object_get_boolean(vt_field(sampled, "exact")));
    for (size_t i = 0; i < 10; i++) {
        const char *function = vt_string(vt_item(full, "rows", i), "function");

        for (size_t j = 0; j < 10; j++)
            named += !strcmp(function, vt_string(vt_item(sampled, "rows", j), "function"));
        for (size_t j = 0; j < vt_length(full_paths, "rows"); j++) {
            const char *lines = vt_string(vt_item(full_paths, "rows", j), "lines");

            if (!strcmp(function, vt_string(vt_item(full_paths, "rows", j), "function")))
                cr_assert_leq(fabs(path_share(full_paths, function, lines) -
                                   path_share(sampled_paths, function, lines)),
                              3, "%s %s", function, lines);
        }
    }
    cr_assert_geq(named, 9);
}

static void assert_refused(const char *prefix, GPid pid, const char *why)
{
    struct vt_run run = vt_run("%s " VT_RECORD "-o refused.data -p %d", prefix, pid);

    cr_assert_eq(run.status, 125, "%s", run.err);
    vt_assert_contains(run.err, why);
    vt_run_ok("! ls refused.data*");
}

Test(attach, what_cannot_be_traced_is_refused)
{
    GPid pid = vt_start_target(VT_SOFT("busy"));
    GPid other = vt_start("strace -qq -e none -p %d", pid);

    assert_refused("", 4194304 + 1, "there is no process");
    vt_await("grep -q 'TracerPid:.%d' /proc/%d/status", other, pid);
    assert_refused("", pid, "already being traced or debugged, by strace");
    kill(other, SIGTERM);
    vt_finish(other);
    vt_assert_untouched(pid);
    vt_finish_target(pid);
}

Test(attach, a_32_bit_program_is_refused_or_runs_untraced)
{
    vt_run_ok("echo '.globl _start; _start: cmpl $1, (%%esp); ja 1f; mov $29, %%eax; int $0x80; "
              "1: mov $1, %%eax; mov $7, %%ebx; int $0x80' | as --32 -o old.o && ld -m elf_i386 -o "
              "old old.o");
    if (vt_run("./old exit").status != 7)
        cr_skip_test("this kernel runs no 32-bit programs");

    GPid pid = vt_start("./old");
    struct vt_run launched = vt_run(VT_RECORD "-- ./old exit");

    vt_await("grep -q old /proc/%d/comm", pid);
    assert_refused("", pid, "32-bit");
    vt_assert_untouched(pid);
    cr_assert_eq(launched.status, 7);
    vt_assert_contains(launched.err, "32-bit");
}

Test(attach, an_ordinary_user_traces_only_their_own)
{
    const char *as_nobody =
        "PATH=\"$PWD:$PATH\" setpriv --reuid 65534 --regid 65534 --clear-groups";

    if (geteuid())
        cr_skip_test("it takes root to act as another user");

    GPid pid = vt_start_target(VT_SOFT("busy"));

    vt_run_ok("cp " VT_VTRACE " " VT_SOFT("busy") " /usr/bin/id . && chmod u+s id && chmod 777 .");
    assert_refused(as_nobody, pid, "no permission");
    vt_assert_untouched(pid);
    vt_finish_target(pid);
    vt_run_ok("%s " VT_RECORD "--strict -- ./busy", as_nobody);
    cr_assert_gt(vt_calls("compare"), 20000);
    for (int direct = 0; direct < 2; direct++) {
        struct vt_run run =
            vt_run_ok("%s " VT_RECORD "-- %s ./id -u", as_nobody, direct ? "" : "env");

        cr_assert_str_eq(run.out, vt_run_ok("%s ./id -u", as_nobody).out);
        vt_assert_contains(run.err, "gains privileges");
    }
}

Test(attach, a_deleted_program_in_a_container)
{
    if (vt_run("unshare --mount --pid --fork true").status)
        cr_skip_test("this user cannot make namespaces");

    GPid outer = vt_start_target(
        "unshare --mount --pid --fork --kill-child sh -c 'mkdir private && "
        "mount -t tmpfs none private && cp " VT_SOFT("busy") " private/app && exec private/app'");
    GPid pid = (GPid)strtol(vt_run_ok("pgrep -P %d", outer).out, NULL, 10);

    vt_run_ok("cd /proc/%d/cwd/private && rm app && cp /bin/true app", pid);
    vt_run_ok(VT_RECORD "-p %d --full --duration 200ms", pid);
    vt_assert_untouched(pid);
    vt_finish_target(outer);
    cr_assert_str_eq(vt_string(vt_row(vt_report("functions"), "function", "compare"), "module"),
                     "app");
}

/* An exec waits for the threads that it kills, and the seizing of its own thread waits for it. */
Test(attach, to_a_process_that_keeps_making_execs)
{
    GPid pid = vt_start(VT_SOFT("abrupt") " exec");

    for (int i = 0; i < 40; i++)
        cr_assert_neq(
            vt_run("timeout -s KILL 30 " VT_RECORD "--no-values --full -p %d --duration 5ms", pid)
                .status,
            128 + SIGKILL, "attach %d hung", i);
    vt_run_ok("touch stop");
    cr_assert_eq(vt_finish(pid), 0);
}

Test(attach, bursts_in_threads_that_exit_leave_nothing_behind)
{
    GPid pid = vt_start_target(VT_SOFT("relay"));

    for (int i = 0; i < 10; i++) {
        vt_run_ok(VT_RECORD "--no-values -p %d --budget 50 --duration 200ms", pid);
        vt_assert_untouched(pid);
    }
    vt_finish_target(pid);
}

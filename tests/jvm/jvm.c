/* HotSpot's bytecodes against JVMTI's single steps, real programs, attaching, and refusals. */
#include <signal.h>

#include "tests/soft/target.h"

#define JDK "/usr/lib/jvm/java-17-openjdk-amd64"
#define CLASSES VT_PROGRAM("jvm")
#define WITH_CLASSES " -Djava.library.path=" CLASSES " -cp " CLASSES " "
#define PROGRAMS "Virtual Switches Exceptions Lambdas Library Native Branchless"

TestSuite(jvm, .init = vt_enter_scratch, .fini = vt_leave_scratch, .timeout = 300);

static const char *newer_jdk(void)
{
    if (!g_getenv("VTRACE_TEST_JDK"))
        cr_skip_test("VTRACE_TEST_JDK does not name the home of a newer JDK");
    return g_getenv("VTRACE_TEST_JDK");
}

/* A row for each program. The oracle would miss the second of a pair that HotSpot has fused. */
static json_object *measure(const char *jdk, const char *options, const char *flags, int rounds)
{
    vt_run_ok("%s/bin/java -Xshare:off -XX:-RewriteFrequentPairs -agentpath:" CLASSES
              "/liboracle.so" WITH_CLASSES "Flows 40 " PROGRAMS,
              jdk);
    vt_run_ok(VT_RECORD "--strict %s -- %s/bin/java %s" WITH_CLASSES "Flows %d " PROGRAMS, options,
              jdk, flags, rounds);

    char *text = vt_run_ok(VT_SOURCE_DIR "/tests/jvm/measure.py %d " PROGRAMS, rounds).out;

    cr_log_info("%s", text);
    return json_tokener_parse(text);
}

static void assert_all(json_object *result, const char *measure_name, double least)
{
    cr_assert_eq(vt_length(result, "rows"), 7);
    for (size_t i = 0; i < 7; i++)
        cr_assert_geq(vt_double(vt_item(result, "rows", i), measure_name), least, "%s",
                      json_object_to_json_string(vt_item(result, "rows", i)));
}

static void check_interpreted(const char *jdk)
{
    json_object *result = measure(jdk, "", "-Xint", 100);

    assert_all(result, "right", 1);
    assert_all(result, "coverage", 1);
    assert_all(measure(jdk, "--no-values", "-Xint", 100), "right", 0.9);
}

/* -Xbatch waits for each compilation, so that the last rounds run C2's code on any machine. */
static void check_compiled(const char *jdk)
{
    json_object *result = measure(jdk, "", "-Xbatch", 6400), *functions = vt_report("functions");
    json_object *work = vt_row(functions, "function", "Flows$Virtual.work");

    assert_all(result, "accuracy", 0.95);
    cr_assert_gt(vt_double(vt_row(result, "program", "Virtual"), "coverage"), 0.8);
    cr_assert_gt(vt_double(vt_row(result, "program", "Branchless"), "ambiguous"), 0);
    cr_assert_eq(vt_int(work, "calls"), 6400);
    cr_assert_gt(vt_double(work, "interpreted"), 0);
    cr_assert_gt(vt_double(work, "compiled"), 0);
    cr_assert_gt(vt_double(work, "inlined"), 0);
}

Test(jvm, interpreted_bytecodes_are_those_of_the_oracle)
{
    check_interpreted(JDK);
}

Test(jvm, certain_bytecodes_of_compiled_code_are_right)
{
    check_compiled(JDK);
}

Test(jvm, a_newer_jdk_is_as_right)
{
    check_interpreted(newer_jdk());
    check_compiled(newer_jdk());
}

Test(jvm, arguments_are_sampled_in_interpreted_and_compiled_calls)
{
    vt_run_ok(VT_RECORD "-V 'Flows$Switches.sparse:arg1' --value-period 1 -- " JDK
                        "/bin/java -Xbatch -XX:-Inline" WITH_CLASSES "Flows 1600 Switches");

    json_object *row = vt_row(vt_report("values"), "function", "Flows$Switches.sparse");

    /*
     * A call that meets code as it is replaced starts again. New code runs unsampled until the JVM
     * announces it, which takes a while on a busy machine. Some 250 of the calls are interpreted.
     */
    cr_assert_leq(vt_int(row, "samples"), 1600 * 8 + 3);
    cr_assert_geq(vt_int(row, "samples"), 1600 * 4);
    cr_assert_str_eq(vt_string(row, "min"), "0");
    cr_assert_str_eq(vt_string(row, "max"), "700");
    cr_assert_gt(
        vt_double(vt_row(vt_report("functions"), "function", "Flows$Switches.sparse"), "compiled"),
        0);
}

Test(jvm, every_view_and_export_shows_java)
{
    const char *commands[] = {
        "report tree --csv", "report paths --csv",    "report lines --csv", "report branches --csv",
        "report --html -",   "export callgrind -o -", "export lcov -o -"};

    vt_run_ok(VT_RECORD "-- " JDK "/bin/java" WITH_CLASSES "Flows 2000 Virtual");

    int64_t tid = vt_int(vt_row(vt_report("threads"), "name", "Virtual"), "tid");

    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        vt_assert_contains(vt_run_ok("vtrace %s --thread %ld --symfs " VT_SOURCE_DIR
                                     "/tests/jvm/programs",
                                     commands[i], tid)
                               .out,
                           strstr(commands[i], "lcov") ? "Flows.java" : "Virtual.fib");
}

Test(jvm, javac_makes_the_same_classes)
{
    vt_run_ok("for i in $(seq 12); do sed s/Flows/Flows$i/g " VT_SOURCE_DIR
              "/tests/jvm/programs/Flows.java >Flows$i.java; done; " JDK
              "/bin/javac -d plain *.java");
    vt_run_ok(VT_RECORD
              "--strict -- " JDK
              "/bin/javac -J-XX:TieredStopAtLevel=1 -d traced *.java && diff -r plain traced");
    cr_assert_eq(vt_calls("com.sun.tools.javac.parser.JavacParser.parseCompilationUnit"), 12);
}

Test(jvm, h2_gives_the_same_answers)
{
    const char *h2 =
        JDK "/bin/java -cp /usr/share/java/h2.jar org.h2.tools.RunScript -url jdbc:h2:mem: "
            "-script q.sql -showResults";

    vt_run_ok(
        "echo 'create table t(k int primary key, v int) as select x, mod(x * x, 97) from "
        "system_range(1, 3000); select v, count(*), sum(k) from t group by v order by v;' >q.sql");
    cr_assert_str_eq(vt_run_ok(VT_RECORD "--strict -- %s", h2).out, vt_run_ok("%s", h2).out);
    cr_assert_eq(vt_calls("org.h2.command.ddl.CreateTable.update"), 1);
}

static GPid start_busy(const char *flags)
{
    vt_run_ok("mkfifo in");

    GPid pid = vt_start(JDK "/bin/java %s" WITH_CLASSES "Busy 0 >rounds 2>errors 0<>in", flags);

    vt_await("test -s rounds");
    return pid;
}

/* It checks its own results, and would have ended with another status. */
static void finish_busy(GPid pid)
{
    vt_run_ok(": >rounds");
    vt_await("test -s rounds");
    vt_run_ok("! test -s errors && ! ls -d /tmp/.attach_pid%d", pid);
    kill(pid, SIGTERM);
    cr_assert_eq(vt_finish(pid), 128 + SIGTERM);
}

Test(jvm, fifty_attaches_do_no_harm)
{
    GPid pid = start_busy("");

    for (int i = 0; i < 50; i++)
        vt_run_ok(VT_RECORD "-p %d --duration 100ms %s", pid, i % 2 ? "--full" : "");
    vt_row(vt_report("threads"), "name", "a worker with a");
    vt_row(vt_report("functions"), "module", "[java]");
    finish_busy(pid);
}

Test(jvm, one_that_refuses_the_agent_is_traced_as_native_code)
{
    GPid pid = start_busy("-XX:+DisableAttachMechanism");

    vt_assert_contains(vt_run_ok(VT_RECORD "-p %d --duration 200ms --full", pid).err,
                       "as native code: it runs with -XX:+DisableAttachMechanism");
    cr_assert_gt(vt_int(vt_item(vt_report("summary"), "rows", 0), "instructions"), 0);
    finish_busy(pid);
}

Test(jvm, one_that_is_not_hotspot_is_traced_as_native_code)
{
    vt_run_ok("mkdir -p bin lib/server && echo 'int JNI_CreateJavaVM(void) { return 0; }' | cc -xc "
              "- -shared "
              "-o lib/server/libjvm.so && echo 'int puts(); int main(int n) { "
              "puts(\"JLI_Launch\"); return n - 1; }' | "
              "cc -xc - -o bin/java");
    vt_assert_contains(vt_run_ok(VT_RECORD "-- bin/java").err, "as native code: it is not HotSpot");
    cr_assert_eq(vt_calls("main"), 1);
}

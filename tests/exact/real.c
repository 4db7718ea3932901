/*
 * Debian's own programs, unmodified: each behaves as it does untraced and leaves no gap, and libipt
 * finds as many instructions as vtrace does. These are the benchmarks' workloads, on less input.
 */
#include "tests/exact/compare.h"

#define WORKLOADS "'" VT_SOURCE_DIR "/tests/bench/workloads'"
#define SHAPES "'" VT_SOURCE_DIR "/tests/exact/programs/shapes.c'"

static void make_inputs(void)
{
    vt_enter_scratch();
    vt_run_ok("cat /usr/include/linux/*.h >headers && head -c 200000 headers >text");
}

TestSuite(real, .init = make_inputs, .fini = vt_leave_scratch, .timeout = 300);

static void assert_traced(const char *command, int threads)
{
    struct vt_run native = vt_run("%s >native.out", command);
    struct vt_run traced = vt_run("vtrace record --source soft -- %s >traced.out", command);

    cr_assert_eq(traced.status, native.status, "exited with %d, and untraced with %d:\n%s",
                 traced.status, native.status, traced.err);
    vt_run_ok("test -s native.out && cmp native.out traced.out");

    json_object *report = vt_report("summary"), *summary = vt_item(report, "rows", 0);

    cr_assert_eq(vt_int(summary, "gaps"), 0, "%s", vt_run("vtrace report gaps").out);
    cr_assert(vt_int(report, "exact"));
    cr_assert_geq(vt_int(summary, "threads"), threads);

    char *counted = vt_run_ok("vtrace export pt -o pt && " VT_PTCHECK " pt/*.pt").out;

    cr_assert_eq(strtoll(counted, NULL, 10), vt_int(summary, "instructions"),
                 "libipt counts %s and vtrace %ld", counted, vt_int(summary, "instructions"));
}

Test(real, gzip)
{
    assert_traced("gzip -9 -c text", 1);
}

Test(real, xz)
{
    assert_traced("xz -3 -T1 -c text", 1);
}

Test(real, bzip2)
{
    assert_traced("bzip2 -c text", 1);
}

Test(real, lua)
{
    vt_run_ok("sed 's/200000/5000/; s/fib(31)/fib(22)/' " WORKLOADS "/sort.lua >sort.lua");
    assert_traced("lua5.4 sort.lua", 1);
}

Test(real, sqlite)
{
    vt_run_ok("sed s/300000/5000/ " WORKLOADS "/index.sql >index.sql");
    assert_traced("sqlite3 :memory: '.read index.sql'", 1);
}

Test(real, python)
{
    vt_run_ok("sed s/3000000/30000/ " WORKLOADS "/words.py >words.py");
    assert_traced("/usr/bin/python3 words.py text", 1);
}

Test(real, cc1)
{
    vt_run_ok("gcc -E " SHAPES " -o small.i");
    assert_traced("$(gcc -print-prog-name=cc1) -quiet -fpreprocessed -O2 small.i -o -", 1);
}

Test(real, parallel_make)
{
    vt_run_ok("echo 'int f(void) { return 7; }' >a.c && "
              "echo 'int f(void); int main(void) { return f() - 7; }' >b.c && "
              "printf 'all: a.o b.o\\n\\t$(CC) $^ -o ab\\n\\t./ab\\n\\tcksum ab\\n' >Makefile");
    assert_traced("env -u MAKEFLAGS -u MAKELEVEL make -s -B -j2", 10);
}

Test(real, shell_pipeline)
{
    assert_traced("bash -c 'tr -cs a-z \"\\n\" <text | sort | uniq -c | sort -rn | head; exit 7'",
                  6);
}

Test(real, multithreaded_xz)
{
    assert_traced("xz -1 -T2 --block-size=32K -c text", 3);
}

Test(real, static_busybox)
{
    assert_traced("busybox sh -c 'busybox awk \"{ n += NF } END { print n }\" text | busybox rev'",
                  3);
}

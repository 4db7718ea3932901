/* What a recording from someone else, or a target of another user, cannot make vtrace do. */
#include <fcntl.h>
#include <unistd.h>

#include "lib/recording/writer.h"
#include "tests/cli/common.h"

/* Caps on address space, in kB, and on time. */
#define CAPPED "ulimit -v 2000000; timeout 20 "

TestSuite(trust, .init = vt_enter_scratch, .fini = vt_leave_scratch, .timeout = 120);

/* A program whose DWARF says that main() is at line 2 of ./secret. */
static void build_liar(const char *name)
{
    vt_run_ok("printf '#line 2 \"%%s/secret\"\\nint main(void) { return 0; }\\n' \"$PWD\" >liar.c; "
              "gcc -g -static liar.c -o %s",
              name);
}

Test(trust, a_page_holds_no_file_that_the_recording_cannot_vouch_for)
{
    const char *page = "vtrace report lines --function main --html -";

    build_liar("liar");
    vt_record_soft("-- ./liar");
    vt_run_ok("printf 'one\\nthe password\\n' >secret; mkdir -p \"tree/$PWD\"; "
              "ln -s \"$PWD/secret\" \"tree/$PWD/secret\"");
    cr_assert_null(strstr(vt_run_ok("%s", page).out, "the password"));
    vt_assert_contains(vt_run_ok("%s", page).out, "so the page leaves it out");
    cr_assert_null(strstr(vt_run_ok("%s --symfs tree", page).out, "the password"));
    vt_assert_contains(vt_run_ok("%s --symfs /", page).out, "the password");
}

Test(trust, a_recording_s_names_do_not_lead_out_of_an_export_s_folder)
{
    vt_run_ok("mkdir in; cp /bin/busybox 'in/..\\..\\a b'");
    vt_record_soft("-- bash -c 'exec -a true in/..*b'");
    vt_run_ok("mkdir -p deep/er; vtrace export pt -o deep/er/out; "
              "test \"$(ls -A . deep deep/er | xargs)\" = '.: deep in vtrace.data deep: er "
              "deep/er: out'");
}

Test(trust, root_reads_only_what_the_target_could)
{
    const char *target = "-- setpriv --reuid 65534 --regid 65534 --clear-groups ./liar";
    const char *page = "vtrace report --function main --html -";

    if (geteuid())
        cr_skip_test("it takes root to act as another user");
    build_liar("whole");
    vt_run_ok(
        "chmod 755 .; printf 'one\\nthe password\\n' >secret; objcopy --only-keep-debug whole "
        "hidden; objcopy --strip-debug --add-gnu-debuglink hidden whole liar; "
        "chmod 600 secret hidden");
    vt_record_soft("%s", target);
    cr_assert_null(strstr(vt_run("vtrace report annotate --function main").out, "secret"));

    vt_run_ok("chmod 644 hidden");
    vt_record_soft("%s", target);
    vt_assert_contains(vt_run_ok("%s", page).out, "secret has no checksum in the recording");

    vt_run_ok("chmod 644 secret");
    vt_record_soft("%s", target);
    vt_assert_contains(vt_run_ok("%s", page).out, "the password");
}

/* Whatever opened one of these would wait for ever. */
Test(trust, debug_files_that_are_pipes_are_not_opened)
{
    vt_run_ok("echo 'struct s { int a; long b; } g; int main(int n) { return g.a + n - 1; }' >a.c; "
              "gcc -g a.c -o one; cp one two; dwz -m $PWD/alt -M $PWD/alt one two; "
              "gcc -g -gsplit-dwarf a.c -o split; for name in alt *.dwo; do rm $name; mkfifo "
              "$name; done");
    vt_run_ok("for program in one split; do vtrace record --source soft -- ./$program && "
              "vtrace report --html page && vtrace report inlined && vtrace list ./$program || "
              "exit; done");
}

Test(trust, a_recording_that_is_a_bomb_is_refused)
{
    struct vt_writer *writer = vt_writer_new(creat("bomb", 0600), 0, NULL, NULL);
    void *zeros = g_malloc0(VT_CHUNK_MAX_SIZE);

    vt_writer_chunk(writer, (struct vt_chunk_header){VT_CHUNK_RECORDS}, zeros, VT_CHUNK_MAX_SIZE);
    cr_assert(vt_writer_close(writer, NULL));
    vt_run_ok(
        "tail -c +17 bomb >chunk; for i in {1..1000}; do echo chunk; done | xargs cat >>bomb");

    struct vt_run run = vt_run(CAPPED "vtrace report -i bomb");

    cr_assert_eq(run.status, 1);
    vt_assert_contains(run.err, "200 times its own size");
}

Test(trust, a_perf_data_that_is_a_bomb_is_refused)
{
    vt_run_ok("python3 -c '%s' >bomb",
              "import struct, subprocess, sys\n"
              "record = struct.pack(\"<IHH\", 200, 0, 32768).ljust(32768, bytes(1))\n"
              "frame = subprocess.check_output([\"zstd\", \"-c\"], input=record * 2048)\n"
              "outer = struct.pack(\"<IHH\", 81, 0, 8 + len(frame)) + frame\n"
              "sys.stdout.buffer.write(b\"PERFILE2\" + struct.pack(\"<Q\", 16) + outer * 1000)");

    struct vt_run run = vt_run(CAPPED "vtrace report -i bomb");

    cr_assert_eq(run.status, 1);
    vt_assert_contains(run.err, "200 times its own size");
}

/* `--value` as users type it, rightly and wrongly; and `vtrace list`. */
#include "collector/bpf/source.h"
#include "tests/support/rows.h"

#define PLANTED VT_PROGRAM("values/planted")
#define PROGRAMS VT_SOURCE_DIR "/tests/values/programs/"

TestSuite(specs, .init = vt_enter_scratch, .fini = vt_leave_scratch);

static const char *commonest(const char *function, const char *name)
{
    json_object *row = vt_row(vt_report("values --function '%s'", function), "name", name);

    return vt_string(vt_item(row, "top", 0), "value");
}

static const char *const *sources(void)
{
    static const char *const both[] = {"none", "soft", NULL};

    return vt_uprobe_source.check(NULL) ? both : both + 1;
}

Test(specs, a_mistake_is_refused_before_the_program_starts)
{
    static const char *const cases[][2] = {
        {"treshold:len", "did you mean threshold?"},
        {"threshold:lne", "did you mean len"},
        {"by_null:cache->hit", "has no member hit: did you mean hits?"},
        {"by_null:cache-", "in quotes"},
        {"threshold:len->x", "len has no members"},
        {"threshold:len/str", "len is not a string"},
        {"threshold:len/q", "/q is not a format"},
        {"threshold:return", "threshold has no result"},
        {"threshold:arg3", "called arg3"},
        {"spin:return", "always inlined"},
        {"planted.c:1:n", "the next that has is line"},
        {"planted.c:9999:n", "no code from line 9999"},
        {"plantd.c:30:n", "did you mean planted.c?"},
        {"usdt:no:such:arg1", "no probe called usdt:no:such"},
        {"libc.so:maloc:bytes", "did you mean malloc"},
        {"threshold", "name a place and a value"},
        {"threshold:", "name a place and a value"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct vt_run run = vt_run("vtrace record -V '%s' -- " PLANTED, cases[i][0]);

        cr_expect_eq(run.status, 125, "%s", cases[i][0]);
        cr_expect(strstr(run.err, cases[i][1]), "%s: %s", cases[i][0], run.err);
        cr_assert_not(g_file_test("vtrace.data", G_FILE_TEST_EXISTS));
    }
}

Test(specs, a_mistake_is_refused_on_attach)
{
    struct vt_run run = vt_run(PLANTED " 999999999 & trap 'kill $!' EXIT; sleep 0.1; "
                                       "vtrace record -p $! --duration 5s -V treshold:len");

    cr_assert_eq(run.status, 125);
    vt_assert_contains(run.err, "did you mean threshold?");
}

Test(specs, a_library_may_be_loaded_later)
{
    vt_run_ok("echo 'int scale(int factor) { return factor * 2; }' | gcc -g -xc -shared -o "
              "libplug.so.1 - && "
              "printf '#include <dlfcn.h>\\nint main(void) { int (*f)(int) = "
              "dlsym(dlopen(\"./libplug.so.1\", 1), \"scale\");"
              " return f(21) - 42; }' | gcc -xc -o host -");
    for (const char *const *source = sources(); *source; source++) {
        vt_run_ok("vtrace record --source %s -V libplug.so.1:scale:factor -- ./host", *source);
        cr_assert_str_eq(commonest("scale", "factor"), "21");
    }
    vt_assert_contains(vt_run("vtrace record -V scale:factor -- ./host").err,
                       "libname.so:scale:factor");
}

Test(specs, a_librarys_global_is_read_where_the_program_keeps_it)
{
    vt_run_ok(
        "echo 'int level = 1; int get(void) { return level; }' | gcc -g -xc -fPIC -shared -o "
        "liblevel.so - && "
        "echo 'extern int level; int get(void); int main(void) { level = 7; return get() - 7; }' | "
        "gcc -xc -o host - -L. -llevel -Wl,-rpath,'$ORIGIN' && vtrace record -V get:level -- "
        "./host");
    cr_assert_str_eq(commonest("get", "level"), "7");
}

Test(specs, an_ifunc_is_probed_at_its_target)
{
    vt_run_ok("printf '#include <string.h>\\nint main(void) { volatile int n; for (int i = 0; i < "
              "99; i++) n = strlen(\"probe me\"); }' | "
              "gcc -xc -fno-builtin -w -o host - && vtrace record --value-period 1 -V "
              "strlen:arg1/str,return -- ./host");
    cr_assert_str_eq(commonest("strlen", "arg1"), "\"probe me\"");
    cr_assert_str_eq(commonest("strlen", "return"), "8");
}

Test(specs, code_without_debug_information_has_numbered_arguments)
{
    vt_run_ok("strip -g -o bare " PLANTED
              " && vtrace record --value-period 1 -V repeated:arg1/i32,arg2/x8 -V "
              "by_prefix:arg1/str2 -- ./bare 90");
    cr_assert_str_eq(commonest("repeated", "arg1"), "10");
    cr_assert_str_eq(commonest("repeated", "arg2"), "0x0");
    vt_assert_contains(commonest("by_prefix", "arg1"), "\"...");
    vt_assert_contains(vt_run("vtrace record -V repeated:base -- ./bare").err,
                       "no debug information");
}

Test(specs, debug_information_comes_from_debuginfod)
{
    const char *environment =
        "DEBUGINFOD_URLS=file://$PWD/server DEBUGINFOD_CACHE_PATH=$(mktemp -dp $PWD)";

    vt_run_ok("strip -o bare " PLANTED " && id=$(readelf -n bare | awk '/Build ID/ {print $3}') && "
              "mkdir -p server/buildid/$id && objcopy --only-keep-debug " PLANTED
              " server/buildid/$id/debuginfo");
    vt_run_ok("%s vtrace record -V repeated:base -- ./bare 90", environment);
    cr_assert_str_eq(commonest("repeated", "base"), "10");
    vt_run_ok("%s vtrace record -- ./bare 90", environment);
    cr_assert_eq(vt_int(vt_row(vt_report("functions"), "function", "repeated"), "calls"), 90);
}

Test(specs, all_that_list_offers_can_be_recorded)
{
    vt_run_ok("gcc -g -O2 -o typed " PROGRAMS "typed.c");

    json_object *list = json_tokener_parse(vt_run_ok("vtrace list --json typed").out);
    GString *options = g_string_new(NULL);

    for (size_t i = 0; i < vt_length(list, "rows"); i++) {
        json_object *row = vt_item(list, "rows", i);

        for (size_t j = 0; j < vt_length(row, "values"); j++)
            g_string_append_printf(options, " -V 'typed:%s:%s'", vt_string(row, "function"),
                                   vt_string(vt_item(row, "values", j), "name"));
    }
    vt_assert_contains(options->str, "serve:req->header.delta");
    vt_assert_contains(options->str, "serve:name/str");
    vt_assert_contains(options->str, "folded:amount");
    vt_assert_contains(options->str, "usdt:shop:sale:arg2");
    vt_run_ok("vtrace record %s -- ./typed", options->str);
    cr_assert_eq(vt_run("vtrace list typed 'nothing*'").status, 1);
    cr_assert_eq(vt_run("vtrace list").status, 2);
    vt_assert_contains(
        vt_run_ok("sleep 5 & trap 'kill $!' EXIT; sleep 0.1; vtrace list -p $! qsort_r").out,
        "libc.so.6:qsort_r");
}

Test(specs, an_opaque_type_is_found_in_the_file_that_defines_it)
{
    vt_run_ok("echo 'struct box; int peek(struct box *box) { return !box; }' >peek.c && "
              "echo 'struct box { int a, b; } box = {1, 2}; int peek(struct box *); int main(void) "
              "{ return peek(&box); }' >main.c && "
              "gcc -g peek.c main.c && vtrace record -V 'peek:box->b' -- ./a.out");
    cr_assert_str_eq(commonest("peek", "box->b"), "2");
}

/* Unoptimised code is placed by the ABI alone. The numbers are those of the AAPCS64. */
Test(specs, aarch64_arguments_follow_its_abi)
{
    static const struct {
        const char *name;
        unsigned base, loads;
    } expected[] = {
        {"pair.x", 64, 0}, {"pair.y", 65, 0}, {"large.c", 0, 1}, {"wide.b", 2, 0}, {"last", 3, 0}};

    vt_run_ok(
        "echo 'struct p { float x, y; }; struct l { long a, b, c; }; struct w { long a, b; }; "
        "void f(struct p pair, struct l large, struct w wide, int last) {}' | "
        "aarch64-linux-gnu-gcc -g -xc -shared -o libf.so -");

    GPtrArray *sites = vt_specs_resolve(vt_specs_parse((char *[]){"f:*", NULL}, NULL),
                                        vt_image_open("libf.so", NULL));
    const struct vt_site *entry = sites->pdata[0];

    for (size_t i = 0; i < G_N_ELEMENTS(expected); i++) {
        const struct vt_operand *operand =
            &entry->plan.operands[vt_site_find_field(entry, "f", expected[i].name)->operand];

        cr_expect(operand->base == expected[i].base && operand->loads == expected[i].loads, "%s",
                  expected[i].name);
    }
}

Test(specs, stripped_go_keeps_its_names)
{
    vt_run_ok("cp " PROGRAMS "typed.go . && GOCACHE=" VT_BUILD_DIR
              "/go-cache GOPATH=$PWD/go go build -ldflags=-s typed.go && "
              "vtrace record --value-period 1 -V main.deep:arg1 -- ./typed");
    cr_assert_str_eq(vt_string(vt_row(vt_report("values"), "function", "main.deep"), "max"), "30");
}

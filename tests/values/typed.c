/* Sampled values against those that the programs themselves log, from both back ends. */
#include "collector/bpf/source.h"
#include "tests/support/rows.h"

#define PROGRAMS VT_SOURCE_DIR "/tests/values/programs/"
#define UNAVAILABLE "<unavailable>"

#define C_VALUES                                                                                   \
    "-V integers:a,b,c,d,e,f,g,arg8,generation,return -V 'reals:*' -V 'pain?:colour,return' "      \
    "-V 'serve:req->header,req->tag,req->marks[1],req->next->id,req->next->path/str' "             \
    "-V 'serve:name/str,*count' -V 'guarded:maybe->id,text/str' -V 'addressed:*' "                 \
    "-V counts_down:n -V 'trimmed:constant,unused,used,req->id,return' -V 'by_value:*' "           \
    "-V by_memory:seed,return -V folded:amount -V usdt:shop:sale:arg1,arg2/str -V "                \
    "typed.c:LINE:square"
#define CXX_VALUES "-V 'Shelf::take:this->serial,label,limit,after' -V weigh:grams,return "
#define RUST_VALUES "-V run:name,mode,job.weight,job.owner,offset,scale,return "
#define GO_VALUES                                                                                  \
    "-V 'main.price:o.id,o.item,name,at,counts.len,counts[0],rush,return' -V 'main.spilled:*' "    \
    "-V main.deep:return "

/* Uprobes cannot read these. */
#define IN_VECTORS " reals:x reals:y reals:return by_value:small.ratio typed::run:scale "
#define TRIMMED " trimmed:constant trimmed:unused trimmed:req->id trimmed:return "

TestSuite(typed, .init = vt_enter_scratch, .fini = vt_leave_scratch);

static json_object *find_row(json_object *report, const char *scope, const char *name)
{
    for (size_t i = 0; i < vt_length(report, "rows"); i++) {
        json_object *row = vt_item(report, "rows", i);

        if (!strcmp(vt_string(row, "function"), scope) && !strcmp(vt_string(row, "name"), name))
            return row;
    }
    return NULL;
}

static int64_t times_sampled(json_object *row, const char *value)
{
    for (size_t i = 0; i < vt_length(row, "top"); i++) {
        if (!strcmp(vt_string(vt_item(row, "top", i), "value"), value))
            return vt_int(vt_item(row, "top", i), "count");
    }
    return 0;
}

static int64_t times_logged(char **lines, const char *start)
{
    int64_t count = 0;

    for (; *lines; lines++)
        count += g_str_has_suffix(start, "\t") ? g_str_has_prefix(*lines, start)
                                               : !strcmp(*lines, start);
    return count;
}

/* Only the values in @may_lack, or any if it is NULL, may be unavailable. None may be wrong. */
static void check(const char *source, const char *values, const char *may_lack, const char *line)
{
    struct vt_run native = vt_run_ok("./typed");
    struct vt_run traced =
        vt_run_ok("vtrace record --source %s --value-period 1 %s -- ./typed", source, values);
    json_object *report = vt_report("values --module typed");
    GString *log = g_string_new(traced.out);

    cr_assert_str_eq(traced.out, native.out);
    g_string_replace(log, "LINE", line, 0);

    char **lines = g_strsplit(g_strchomp(log->str), "\n", -1);
    guint right = 0;

    for (char **each = lines; *each; each++) {
        char **parts = g_strsplit(*each, "\t", 3);
        json_object *row = find_row(report, parts[0], parts[1]);
        int64_t calls = times_logged(lines, g_strdup_printf("%s\t%s\t", parts[0], parts[1]));

        /* A function that ends in a tail jump has no return to probe. */
        if (!row && !may_lack && g_str_has_prefix(parts[1], "return"))
            continue;
        cr_assert(row, "%s was not sampled", *each);
        cr_expect_eq(vt_int(row, "samples"), calls, "%s: %s", source,
                     json_object_to_json_string(row));
        if (times_sampled(row, UNAVAILABLE) == calls &&
            (!may_lack || strstr(may_lack, g_strdup_printf(" %s:%s ", parts[0], parts[1]))))
            continue;
        right++;
        cr_assert_eq(times_sampled(row, parts[2]), times_logged(lines, *each), "%s: %s in %s",
                     source, *each, json_object_to_json_string(json_object_object_get(row, "top")));
    }
    cr_assert_gt(right, MAX(50, g_strv_length(lines) / 4));
}

static void check_build(const char *command, const char *values, const char *may_lack)
{
    const char *line =
        g_strchomp(vt_run_ok("grep -n '/. LINE' " PROGRAMS "typed.c | cut -d: -f1").out);
    GString *options = g_string_new(values);
    GError *error = NULL;

    g_string_replace(options, "LINE", line, 0);
    vt_run_ok("cp " PROGRAMS "typed.* . && GOCACHE=" VT_BUILD_DIR "/go-cache GOPATH=$PWD/go %s",
              command);
    check("soft", options->str, may_lack, line);
    if (!vt_uprobe_source.check(&error))
        cr_skip_test("the soft source passed, but %s", error->message);
    check("none", options->str, g_strconcat(may_lack, IN_VECTORS, NULL), line);
}

Test(typed, random_signatures_give_no_wrong_number)
{
    static const char *const compilers[] = {"gcc -O0",   "clang -O0",     "gcc -O2",
                                            "clang -O2", "gcc -O3 -flto", "clang -O1"};
    static const int seeds[] = {21, 23, 21, 22, 22, 35};

    for (size_t i = 0; i < G_N_ELEMENTS(compilers); i++) {
        vt_run_ok("python3 " PROGRAMS "signatures.py %d >typed.c && %s -g -w -o typed typed.c",
                  seeds[i], compilers[i]);
        check("soft", "-V 'typed:random*:*'", i ? NULL : "", "");
    }
}

#define BUILD(name, command, values, may_lack)                                                     \
    Test(typed, name)                                                                              \
    {                                                                                              \
        check_build(command, values, may_lack);                                                    \
    }

// clang-format off
BUILD(gcc_O0, "gcc -g -O0 -o typed typed.c", C_VALUES, "")
BUILD(gcc_O2, "gcc -g -O2 -fcf-protection -o typed typed.c", C_VALUES, TRIMMED)
BUILD(gcc_O2_dwarf_4, "gcc -gdwarf-4 -O2 -no-pie -o typed typed.c", C_VALUES, TRIMMED)
BUILD(clang_O0, "clang -g -O0 -o typed typed.c", C_VALUES, "")
BUILD(clang_O2, "clang -g -O2 -o typed typed.c", C_VALUES, TRIMMED)
BUILD(gxx_O0, "g++ -g -O0 -o typed typed.cc", CXX_VALUES, "")
BUILD(gxx_O2, "g++ -g -O2 -o typed typed.cc", CXX_VALUES, "")
BUILD(clangxx_O0, "clang++ -g -fstandalone-debug -O0 -o typed typed.cc", CXX_VALUES, "")
BUILD(clangxx_O2, "clang++ -g -fstandalone-debug -O2 -o typed typed.cc", CXX_VALUES, "")
BUILD(rust_debug, "rustc -g typed.rs", RUST_VALUES, "")
BUILD(rust_optimised, "rustc -g -O typed.rs", RUST_VALUES, "")
BUILD(go, "go build typed.go", GO_VALUES, "")
// clang-format on

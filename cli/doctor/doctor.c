#include <sys/utsname.h>
#include <unistd.h>

#include "cli/base/options.h"
#include "cli/base/out.h"
#include "cli/command.h"
#include "cli/doctor/known_path.h"
#include "cli/doctor/self_test.h"
#include "collector/bpf/source.h"
#include "collector/sources.h"
#include "lib/base/units.h"
#include "lib/recording/records.h"

static void print_line(struct vt_out *out, const char *name, enum vt_style style,
                       const char *verdict, const char *detail)
{
    vt_print(out, VT_STYLE_BOLD, "%-11s", name);
    vt_print(out, style, "%-8s", verdict);
    vt_print(out, VT_STYLE_PLAIN, "%s\n", detail);
}

static bool print_check(struct vt_out *out, const char *name, bool (*check)(GError **),
                        const char *offers)
{
    g_autoptr(GError) error = NULL;
    bool works = check(&error);

    print_line(out, name, works ? VT_STYLE_GOOD : VT_STYLE_WARNING, works ? "yes" : "no",
               works ? offers : error->message);
    return works;
}

static bool check_attach(GError **error)
{
    g_autofree char *text = NULL;

    g_file_get_contents("/proc/sys/kernel/yama/ptrace_scope", &text, NULL, NULL);

    long scope = text ? strtol(text, NULL, 10) : 0;

    if (scope >= 3)
        return vt_fail(error, VT_ERROR_UNSUPPORTED,
                       "kernel.yama.ptrace_scope is 3, which lasts until the next boot");
    return !scope || !geteuid() ||
           vt_fail(error, VT_ERROR_UNSUPPORTED,
                   "kernel.yama.ptrace_scope is %ld: run vtrace as root, or `sudo sysctl "
                   "kernel.yama.ptrace_scope=0`",
                   scope);
}

static bool print_self_test(struct vt_out *out, const char *source)
{
    g_autoptr(GError) error = NULL;
    uint64_t calls = vt_self_test(source, &error);
    g_autofree char *count = vt_format_count(calls);
    g_autofree char *detail = g_strdup_printf("all %s calls of a known program were found", count);

    print_line(out, source, calls ? VT_STYLE_GOOD : VT_STYLE_BAD, calls ? "passed" : "FAILED",
               calls ? detail : error->message);
    return calls;
}

static void print_machine(struct vt_out *out)
{
    struct utsname system;

    uname(&system);
    vt_print(out, VT_STYLE_DIM, "vtrace %s on Linux %s, %s, as %s\n\n", VT_VERSION, system.release,
             system.machine, geteuid() ? g_get_user_name() : "root");
}

static bool examine(struct vt_out *out, bool self_test)
{
    g_autoptr(GPtrArray) usable = g_ptr_array_new();
    bool passed = true;

    print_machine(out);
    for (const struct vt_source_ops *const *ops = vt_flow_sources; *ops; ops++) {
        const char *name = vt_source_name((*ops)->source);

        if (print_check(out, name, (*ops)->check,
                        (*ops)->source == VT_SOURCE_SOFT
                            ? "control flow and values, by translating the program"
                            : "control flow from the hardware; check it with --self-test"))
            g_ptr_array_add(usable, (char *)name);
    }
    print_check(out, "uprobes", vt_uprobe_source.check,
                "values beside hardware trace, or with --source none");
    print_check(out, "attach", check_attach, "to a running process, with -p");
    vt_print(out, VT_STYLE_PLAIN, "\n");
    if (usable->len)
        vt_print(out, VT_STYLE_PLAIN, "`vtrace record` will use %s.\n", (char *)usable->pdata[0]);
    else
        vt_print(out, VT_STYLE_BAD, "No source of control flow works here.\n");
    if (self_test && usable->len)
        vt_print(out, VT_STYLE_PLAIN, "\n");
    for (guint i = 0; self_test && i < usable->len; i++)
        passed &= print_self_test(out, usable->pdata[i]);
    return usable->len && passed;
}

static int run(int argc, char **argv, GError **error)
{
    bool self_test = false, known_path = false;
    const struct vt_option options[] = {
        {"self-test", 0, NULL, vt_option_flag, &self_test,
         "record a program whose path is known with each source, and check the result"},
        {"known-path", 0, NULL, vt_option_flag, &known_path, "be that program"},
        {0},
    };
    const struct vt_usage usage = {
        .text = "Usage: vtrace doctor [--self-test]\n\n"
                "Shows what this machine and user can trace, and how to fix the rest. Exits with 1 "
                "if no source\nof control flow works, or if a self-test fails.",
        .examples = "  vtrace doctor\n  sudo vtrace doctor --self-test",
        .options = options,
    };
    char **operands = vt_options_parse(&usage, argc, argv, error);

    if (operands && *operands)
        vt_fail(error, VT_ERROR_USAGE, "doctor takes no operand, but was given '%s'", *operands);
    if (!operands || *operands)
        return VT_EXIT_FAILED;
    if (known_path) {
        vt_known_path((struct vt_known_calls[VT_KNOWN_FUNCTIONS]){0});
        return VT_EXIT_OK;
    }

    struct vt_out out = vt_out_open(false);
    bool healthy = examine(&out, self_test);

    return vt_out_close(&out, error) && healthy ? VT_EXIT_OK : VT_EXIT_FAILED;
}

const struct vt_command vt_doctor_command = {
    "doctor", "show what this machine and user can trace, and how to fix the rest", run};

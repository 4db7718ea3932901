#include <stdio.h>
#include <string.h>

#include "cli/base/out.h"
#include "cli/command.h"
#include "cli/registry.h"

#define DECLARE(name) extern const struct vt_command vt_##name##_command;
#define ADDRESS(name) &vt_##name##_command,

VT_COMMANDS(DECLARE)
static const struct vt_command *const commands[] = {VT_COMMANDS(ADDRESS) NULL};

static void print_help(FILE *file)
{
    fputs("vtrace shows which exact paths your code took, and which values sent it there.\n\n"
          "Usage: vtrace COMMAND [OPTIONS]\n\nCommands:\n",
          file);
    for (const struct vt_command *const *command = commands; *command; command++)
        fprintf(file, "  %-8s %s\n", (*command)->name, (*command)->summary);
    fputs("\nExamples:\n"
          "  vtrace record -- ./app --selftest     trace a command into vtrace.data\n"
          "  vtrace report                         its hottest functions, paths and values\n"
          "  vtrace report why --function lookup   which values make lookup slow\n"
          "  vtrace report --html profile.html     a page to explore\n"
          "\n`vtrace COMMAND --help` lists a command's options.\n",
          file);
}

static int run_command(int argc, char **argv)
{
    const struct vt_command *const *command = commands;
    g_autoptr(GError) error = NULL;

    while (*command && strcmp((*command)->name, argv[0]))
        command++;
    if (!*command) {
        vt_say("there is no command '%s': `vtrace --help` lists them", argv[0]);
        return VT_EXIT_USAGE;
    }

    int status = (*command)->run(argc, argv, &error);

    if (!error)
        return status;
    vt_say("%s", error->message);
    if (status == VT_EXIT_FAILED && g_error_matches(error, VT_ERROR, VT_ERROR_USAGE))
        return VT_EXIT_USAGE;
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return VT_EXIT_USAGE;
    }
    if (!strcmp(argv[1], "help") && argc > 2)
        return run_command(2, (char *[]){argv[2], "--help", NULL});
    if (!strcmp(argv[1], "help") || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h"))
        print_help(stdout);
    else if (!strcmp(argv[1], "--version"))
        puts("vtrace " VT_VERSION);
    else
        return run_command(argc - 1, argv + 1);
    return VT_EXIT_OK;
}

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/command.h"
#include "lib/base/io.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/targets.h"

#define SEPARATOR "\n==PART\n"
#define TARGET_OPTION "--target="
#define DECLARE(name) extern const struct vt_fuzz_target vt_##name##_target;
#define CHOOSE(name)                                                                               \
    if (!strcmp(argument, TARGET_OPTION #name))                                                    \
        chosen = &vt_##name##_target;

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

VT_FUZZ_TARGETS(DECLARE)
extern const struct vt_command vt_report_command, vt_script_command, vt_export_command,
    vt_diff_command;

/* libFuzzer's entry points take no context. */
static const struct vt_fuzz_target *chosen;
static FILE *failures;

void vt_fuzz_fail(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    fprintf(failures, "fuzz: %s\n", text);
    fflush(failures);
    abort();
}

bool vt_fuzz_part(struct vt_cursor *input, struct vt_cursor *part)
{
    if (!vt_cursor_left(input))
        return false;

    const uint8_t *end = memmem(input->at, vt_cursor_left(input), SEPARATOR, strlen(SEPARATOR));

    *part = vt_cursor_slice(input, (end ?: input->end) - input->at);
    vt_cursor_take(input, end ? strlen(SEPARATOR) : 0);
    return true;
}

char *vt_fuzz_path(const char *name)
{
    return g_build_filename(g_get_tmp_dir(), name, NULL);
}

void vt_fuzz_write(const char *path, struct vt_cursor bytes)
{
    vt_autofd int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (fd < 0 || !vt_write_at(fd, bytes.at, vt_cursor_left(&bytes), 0))
        vt_fuzz_fail("cannot write %s: %s", path, g_strerror(errno));
}

void vt_fuzz_command(const char *command, const char *path)
{
    static const struct vt_command *const commands[] = {&vt_report_command, &vt_script_command,
                                                        &vt_export_command, &vt_diff_command};
    g_autofree char *line = g_str_has_prefix(command, "diff")
                                ? g_strjoin(" ", command, "-j1", path, path, NULL)
                                : g_strjoin(" ", command, "-j1", "-i", path, NULL);
    g_auto(GStrv) words = g_strsplit(line, " ", -1);
    g_autoptr(GError) error = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (!strcmp(commands[i]->name, words[0]) &&
            commands[i]->run(g_strv_length(words), words, &error) == VT_EXIT_FAILED && !error)
            vt_fuzz_fail("`%s` failed with no message", line);
}

/* GLib's own checks of its arguments are faults too. */
static void refuse_warning(G_GNUC_UNUSED const char *domain, G_GNUC_UNUSED GLogLevelFlags level,
                           const char *message, G_GNUC_UNUSED void *data)
{
    vt_fuzz_fail("%s", message);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    /* libFuzzer is told to close the standard streams, to silence the commands. */
    failures = fdopen(dup(STDERR_FILENO), "w");
    for (int i = 1; i < *argc; i++) {
        const char *argument = (*argv)[i];

        VT_FUZZ_TARGETS(CHOOSE)
    }
    if (!chosen)
        vt_fuzz_fail("name a target with " TARGET_OPTION "NAME");
    g_log_set_default_handler(refuse_warning, NULL);
    if (chosen->start)
        chosen->start();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    chosen->run(vt_cursor(data, size));
    return 0;
}

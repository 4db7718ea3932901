#include "cli/base/out.h"

#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/base/text.h"

static void start_pager(struct vt_out *out)
{
    const char *pager = g_getenv("VTRACE_PAGER") ?: g_getenv("PAGER") ?: "less";
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "LESS", "FRSX", FALSE);
    g_auto(GStrv) argv = NULL;
    int input;

    if (!g_shell_parse_argv(pager, NULL, &argv, NULL) ||
        !g_spawn_async_with_pipes(NULL, argv, environment,
                                  G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL,
                                  &out->pager, &input, NULL, NULL, NULL))
        return;
    out->file = fdopen(input, "w");
}

struct vt_out vt_out_open(bool paged)
{
    struct vt_out out = {.file = stdout};
    struct winsize size;

    signal(SIGPIPE, SIG_DFL);
    if (!isatty(STDOUT_FILENO) || !g_strcmp0(g_getenv("TERM"), "dumb"))
        return out;
    out.colour = !*(g_getenv("NO_COLOR") ?: "");
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0)
        out.width = size.ws_col;
    if (paged)
        start_pager(&out);
    return out;
}

bool vt_out_close(struct vt_out *out, GError **error)
{
    bool written = (fflush(out->file) == 0 && !ferror(out->file)) ||
                   vt_fail_errno(error, "cannot write the output");

    if (out->pager) {
        /* Ctrl-C is for the pager now: leaving before it does would wreck the terminal. */
        signal(SIGINT, SIG_IGN);
        fclose(out->file);
        waitpid(out->pager, NULL, 0);
    }
    return written;
}

unsigned vt_text_width(const char *text)
{
    unsigned width = 0;

    for (; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);

        width += character < 0x80                   ? 1
                 : g_unichar_iszerowidth(character) ? 0
                                                    : 1 + g_unichar_iswide(character);
    }
    return width;
}

unsigned vt_print(struct vt_out *out, enum vt_style style, const char *format, ...)
{
    static const char *const codes[] = {
        [VT_STYLE_BOLD] = "1",  [VT_STYLE_DIM] = "2",      [VT_STYLE_VALUE] = "36",
        [VT_STYLE_GOOD] = "32", [VT_STYLE_WARNING] = "33", [VT_STYLE_BAD] = "31",
    };
    va_list args;

    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);

    unsigned newlines = 0;

    for (size_t end = strlen(format); end && format[end - 1] == '\n'; end--)
        newlines++;
    text[strlen(text) - newlines] = '\0';

    g_autofree char *printable = vt_text_printable(text);

    if (out->colour && codes[style] && *printable)
        fprintf(out->file, "\033[%sm%s\033[0m", codes[style], printable);
    else
        fputs(printable, out->file);
    while (newlines--)
        fputc('\n', out->file);
    return vt_text_width(printable);
}

void vt_say(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);

    g_auto(GStrv) lines = g_strsplit(message, "\n", -1);

    for (char **line = lines; *line; line++) {
        g_autofree char *printable = vt_text_printable(*line);

        fprintf(stderr, "%-8s%s\n", line == lines ? "vtrace:" : "", printable);
    }
}

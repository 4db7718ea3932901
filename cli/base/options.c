#include "cli/base/options.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/units.h"

/* getopt's code for a long option is this plus its index, which is clear of every letter. */
#define FIRST_CODE 256
#define HELP_COLUMN 26
#define HELP_WIDTH 100

bool vt_option_flag(G_GNUC_UNUSED const char *text, void *target, G_GNUC_UNUSED GError **error)
{
    *(bool *)target = true;
    return true;
}

bool vt_option_text(const char *text, void *target, G_GNUC_UNUSED GError **error)
{
    *(const char **)target = text;
    return true;
}

bool vt_option_texts(const char *text, void *target, G_GNUC_UNUSED GError **error)
{
    g_ptr_array_add(target, (char *)text);
    return true;
}

bool vt_option_count(const char *text, void *target, GError **error)
{
    return g_ascii_string_to_unsigned(text, 10, 1, G_MAXINT64, target, NULL) ||
           vt_fail(error, VT_ERROR_USAGE, "'%s' is not a whole number of at least 1", text);
}

bool vt_option_time(const char *text, void *target, GError **error)
{
    return vt_parse_time(text, target, error);
}

bool vt_option_size(const char *text, void *target, GError **error)
{
    return vt_parse_size(text, target, error);
}

bool vt_option_percent(const char *text, void *target, GError **error)
{
    return vt_parse_percent(text, target, error);
}

int vt_option_choose(const char *text, const char *const *choices, GError **error)
{
    for (int i = 0; choices[i]; i++)
        if (!strcmp(text, choices[i]))
            return i;

    g_autofree char *list = g_strjoinv(", ", (char **)choices);

    vt_fail(error, VT_ERROR_USAGE, "'%s' is not one of %s", text, list);
    return -1;
}

static bool argument_is_optional(const struct vt_option *option)
{
    return option->argument && option->argument[0] == '[';
}

static void print_option(const struct vt_option *option)
{
    g_auto(GStrv) words = g_strsplit(option->help, " ", -1);
    int column = option->letter ? printf("  -%c, ", option->letter) : printf("      ");

    column += printf("--%s", option->name);
    if (option->argument)
        column += printf(argument_is_optional(option) ? "%s" : " %s", option->argument);
    for (char **word = words; *word; word++) {
        if (word == words ? column >= HELP_COLUMN : column + strlen(*word) >= HELP_WIDTH) {
            putchar('\n');
            column = 0;
        }
        column += printf("%*s %s", MAX(HELP_COLUMN - column, 0), "", *word);
    }
    putchar('\n');
}

static void print_help(const struct vt_usage *usage, const GPtrArray *options)
{
    int length = strlen(usage->text);

    printf("%.*s\n", length - g_str_has_suffix(usage->text, "\n"), usage->text);
    for (guint i = 0; i < options->len; i++) {
        const struct vt_option *option = options->pdata[i];

        if (!option->name || i == 0)
            printf("\n%s:\n", option->name ? "Options" : option->help);
        if (option->name)
            print_option(option);
    }
    if (usage->examples)
        printf("\nExamples:\n%s%s", usage->examples,
               g_str_has_suffix(usage->examples, "\n") ? "" : "\n");
}

static void describe_to_getopt(const GPtrArray *options, GString *letters, GArray *names)
{
    g_string_append(letters, ":h");
    g_array_append_val(names, ((struct option){"help", no_argument, NULL, 'h'}));
    for (guint i = 0; i < options->len; i++) {
        const struct vt_option *option = options->pdata[i];
        int colons = argument_is_optional(option) ? optional_argument : option->argument != NULL;

        if (option->letter)
            g_string_append_printf(letters, "%c%.*s", option->letter, colons, "::");
        if (option->name)
            g_array_append_val(names,
                               ((struct option){option->name, colons, NULL, FIRST_CODE + i}));
    }
}

static const struct vt_option *find_option(const GPtrArray *options, int code)
{
    for (guint i = 0; code && i < options->len; i++) {
        const struct vt_option *option = options->pdata[i];

        if (code == option->letter || code == FIRST_CODE + (int)i)
            return option;
    }
    return NULL;
}

static bool apply_option(const GPtrArray *options, int code, char **argv, GError **error)
{
    const struct vt_option *option =
        find_option(options, code == ':' || code == '?' ? optopt : code);

    if (!option) {
        char letter[] = {'-', optopt, 0};

        return vt_fail(error, VT_ERROR_USAGE,
                       "%s has no option '%s': `vtrace %s --help` lists its options", argv[0],
                       optopt ? letter : argv[optind - 1], argv[0]);
    }
    if (code == ':')
        return vt_fail(error, VT_ERROR_USAGE, "%s needs an argument: --%s %s", argv[optind - 1],
                       option->name, option->argument);
    if (code == '?')
        return vt_fail(error, VT_ERROR_USAGE, "--%s takes no argument", option->name);
    if (option->parse(optarg, option->target, error))
        return true;
    g_prefix_error(error, "--%s: ", option->name);
    return false;
}

char **vt_options_parse(const struct vt_usage *usage, int argc, char **argv, GError **error)
{
    const struct vt_option *tables[] = {usage->options, usage->more_options};
    g_autoptr(GPtrArray) options = g_ptr_array_new();
    g_autoptr(GString) letters = g_string_new(usage->takes_command ? "+" : "");
    g_autoptr(GArray) names = g_array_new(TRUE, TRUE, sizeof(struct option));
    int code;

    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        for (const struct vt_option *option = tables[i]; option && option->help; option++)
            g_ptr_array_add(options, (void *)option);
    describe_to_getopt(options, letters, names);

    optind = 0;
    while ((code = getopt_long(argc, argv, letters->str, (void *)names->data, NULL)) != -1) {
        if (code == 'h') {
            print_help(usage, options);
            exit(EXIT_SUCCESS);
        }
        if (!apply_option(options, code, argv, error))
            return NULL;
    }
    return argv + optind;
}

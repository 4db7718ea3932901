/* Statically defined probes: notes that give a nop's address and assembler operands. */
#include <fnmatch.h>

#include "lib/image/cfi.h"
#include "lib/image/headers.h"
#include "lib/probe/point.h"

#define NT_STAPSDT 3

void vt_find_usdt_points(struct vt_dwarf *dwarf, const char *glob, GArray *points)
{
    struct vt_image *image = dwarf->image;
    struct vt_cursor notes = vt_section_bytes(image, vt_image_section(image, ".note.stapsdt"));

    for (struct vt_note note; vt_note_next(&notes, &note);) {
        struct vt_point point = {.kind = VT_SITE_INSIDE};
        uint64_t address = vt_cursor_uint(&note.body, 8);

        vt_cursor_take(&note.body, 8); /* a base, which only prelinking moved */

        uint64_t semaphore = vt_cursor_uint(&note.body, 8);
        const char *provider = vt_cursor_string(&note.body);
        g_autofree char *name =
            g_strjoin(":", "usdt", provider, vt_cursor_string(&note.body), NULL);

        point.arguments = vt_cursor_string(&note.body);
        if (note.type != NT_STAPSDT || note.body.overrun || fnmatch(glob, name, 0) || !address ||
            !vt_image_file_offset(image, address, &point.file_offset))
            continue;
        if (semaphore)
            vt_image_file_offset(image, semaphore, &point.semaphore);
        point.scope = g_string_chunk_insert_const(dwarf->strings, name);
        g_array_append_val(points, point);
    }
}

/* DWARF's number for a register of any width, or -1. */
static int register_number(enum vt_arch arch, const char *name)
{
    static const char *const x86[] = {"rax eax ax al",  "rdx edx dx dl",  "rcx ecx cx cl",
                                      "rbx ebx bx bl",  "rsi esi si sil", "rdi edi di dil",
                                      "rbp ebp bp bpl", "rsp esp sp spl"};
    g_autofree char *word = g_strconcat(" ", name, " ", NULL);
    int number = (int)strtol(name + strcspn(name, "0123456789"), NULL, 10);

    if (arch == VT_ARCH_AARCH64)
        return !strcmp(name, "sp")                  ? VT_AARCH64_SP
               : strchr("xw", *name) && number < 31 ? number
                                                    : -1;
    for (size_t i = 0; i < G_N_ELEMENTS(x86); i++) {
        g_autofree char *names = g_strconcat(" ", x86[i], " ", NULL);

        if (strstr(names, word))
            return (int)i;
    }
    if (g_str_has_prefix(name, "xmm") && number < 16)
        return 17 + number;
    return *name == 'r' && number >= 8 && number < 16 ? number : -1;
}

static char *group(const GMatchInfo *match, const char *name)
{
    return g_match_info_fetch_named(match, name) ?: g_strdup("");
}

static struct vt_place operand_place(enum vt_arch arch, const char *operand)
{
    g_autoptr(GRegex) forms = g_regex_new(
        "^(?:\\$?(?<constant>-?\\d+)|%?(?<register>[a-z]\\w+)|"
        "(?<offset>-?\\d*)\\(%(?<base>\\w+)\\)|\\[(?<base>\\w+)(?:, *(?<offset>-?\\d+))?\\])$",
        G_REGEX_DUPNAMES | G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;

    if (g_regex_match(forms, operand, 0, &match)) {
        g_autofree char *constant = group(match, "constant");
        g_autofree char *direct = group(match, "register");
        g_autofree char *base = group(match, "base");
        g_autofree char *offset = group(match, "offset");
        int number = *constant ? VT_BASE_ZERO : register_number(arch, *base ? base : direct);

        if (number >= 0)
            return vt_place_whole(*base,
                                  vt_term(number, strtoll(*base ? offset : constant, NULL, 10)));
    }
    return vt_place_nowhere("given by an operand that a probe cannot read");
}

void vt_usdt_variables(enum vt_arch arch, const char *arguments, GArray *variables)
{
    g_auto(GStrv) list = g_regex_split_simple(" (?=-?\\d+f?@)", arguments, G_REGEX_RAW, 0);

    for (unsigned i = 0; *arguments && list[i]; i++) {
        char *rest;
        long size = strtol(list[i], &rest, 10);
        struct vt_variable variable = {
            .number = i + 1,
            .raw_type = *rest == 'f' ? VT_FIELD_FLOAT
                        : size < 0   ? VT_FIELD_SIGNED
                                     : VT_FIELD_UNSIGNED,
            .raw_size = size < 0 ? -(unsigned)size : (unsigned)size,
            .place = operand_place(arch, strchr(rest, '@') ? strchr(rest, '@') + 1 : ""),
        };

        g_array_append_val(variables, variable);
    }
}

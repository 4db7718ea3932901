#include "lib/image/names.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <libiberty/demangle.h>

#include "lib/image/functions.h"

size_t vt_name_without_clone(const char *name)
{
    static const char *const suffixes[] = {"constprop", "isra",       "part",   "cold",
                                           "lto_priv",  "localalias", "llvm",   "specialized",
                                           "__uniq",    "argprom",    "argelim"};

    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
        size_t length = strcspn(dot + 1, ".");

        for (size_t i = 0; dot > name && i < G_N_ELEMENTS(suffixes); i++) {
            if (strlen(suffixes[i]) == length && !memcmp(dot + 1, suffixes[i], length))
                return dot - name;
        }
    }
    return strlen(name);
}

/* The C library's internal alias for a function. */
#define HIDDEN_PREFIX "__GI_"

static bool is_mangled(const char *symbol)
{
    if (g_str_has_prefix(symbol, HIDDEN_PREFIX))
        return true;
    return symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R');
}

/* A symbol table may spell out a version, as in "memcpy@@GLIBC_2.14". */
static size_t unversioned_length(const char *symbol)
{
    return *symbol ? strcspn(symbol + 1, "@") + 1 : 0;
}

char *vt_demangle(const char *symbol)
{
    g_autofree char *whole = g_strndup(symbol, unversioned_length(symbol));

    if (!is_mangled(symbol))
        return g_steal_pointer(&whole);
    if (g_str_has_prefix(whole, HIDDEN_PREFIX))
        return g_strdup(whole + strlen(HIDDEN_PREFIX));

    size_t length = vt_name_without_clone(whole);
    g_autofree char *stem = g_strndup(whole, length);
    g_autofree char *name = rust_demangle(stem, DMGL_NO_OPTS) ?: cplus_demangle_v3(stem, DMGL_ANSI);
    /* LLVM's suffix is a hash that only keeps the name unique. */
    const char *clone = g_str_has_prefix(whole + length, ".llvm.") ? "" : whole + length;

    return name ? g_strconcat(name, clone, NULL) : g_steal_pointer(&whole);
}

/* Lower is better: `read` beats `__libc_read`, and `free` beats `cfree`. */
static uint64_t alias_rank(const struct vt_mark *mark)
{
    return (uint64_t)(mark->kind == VT_MARK_LABEL) << 60 | strspn(mark->name, "_") << 40 |
           (uint64_t)mark->local << 32 | unversioned_length(mark->name);
}

/* The marks at @function's entry. */
static const struct vt_mark *aliases(const struct vt_function_table *table,
                                     const struct vt_function *function, size_t *count)
{
    guint first = table->details[function->index].first_mark;
    const struct vt_mark *marks = &g_array_index(table->marks, struct vt_mark, first);

    for (*count = 1; first + *count < table->marks->len && marks[*count].start == function->entry;)
        ++*count;
    return marks;
}

static char *make_symbol(struct vt_image *image, const struct vt_function *function)
{
    size_t count;
    const struct vt_mark *marks = aliases(vt_image_function_table(image), function, &count);
    const struct vt_mark *best = NULL;
    const char *target = function->stub ? vt_image_stub_symbol(image, function->entry) : NULL;

    if (target && *target)
        return g_strconcat(target, "@plt", NULL);
    for (size_t i = 0; i < count; i++) {
        if (marks[i].name && (!best || alias_rank(&marks[i]) < alias_rank(best)))
            best = &marks[i];
    }
    if (best)
        return g_strndup(best->name, unversioned_length(best->name));
    return g_strdup_printf("%s+0x%" PRIx64, vt_image_name(image),
                           vt_image_link_address(image, function->entry));
}

/* Sets *@slot to @text unless another thread has been quicker. */
static const char *publish(char **slot, char *text)
{
    if (!g_atomic_pointer_compare_and_exchange(slot, NULL, text))
        g_free(text);
    return g_atomic_pointer_get(slot);
}

const char *vt_image_function_symbol(struct vt_image *image, const struct vt_function *function)
{
    char **slot = &vt_image_function_table(image)->details[function->index].symbol;

    return g_atomic_pointer_get(slot) ?: publish(slot, make_symbol(image, function));
}

const char *vt_image_function_name(struct vt_image *image, const struct vt_function *function)
{
    char **slot = &vt_image_function_table(image)->details[function->index].name;

    if (g_atomic_pointer_get(slot))
        return *slot;

    const char *symbol = vt_image_function_symbol(image, function);

    if (!is_mangled(symbol))
        return symbol;

    g_autofree char *name = vt_demangle(symbol);

    return publish(slot, g_strconcat(name, function->stub ? "@plt" : "", NULL));
}

static bool text_matches(const char *text, const char *glob)
{
    return !strcmp(text, glob) || !fnmatch(glob, text, 0);
}

/* Tries @name, and @name after each "::" that is outside template arguments. */
static bool qualified_matches(const char *name, const char *glob)
{
    int depth = 0;

    for (const char *at = name; *at; at++) {
        if ((at == name || (!depth && at - name > 2 && at[-1] == ':' && at[-2] == ':')) &&
            text_matches(at, glob))
            return true;
        depth += (*at == '<') - (*at == '>' && depth);
    }
    return false;
}

/* Removes template arguments and ABI tags. */
static void remove_brackets(char *name)
{
    char *out = name;
    int depth = 0;

    for (; *name; name++) {
        depth += *name == '<' || *name == '[';
        if (!depth)
            *out++ = *name;
        depth -= depth && (*name == '>' || *name == ']');
    }
    *out = '\0';
}

bool vt_name_matches(const char *name, const char *glob)
{
    if (qualified_matches(name, glob))
        return true;

    g_autofree char *stem = g_strndup(name, vt_name_without_clone(name));

    if (qualified_matches(stem, glob))
        return true;
    remove_brackets(stem);
    return qualified_matches(stem, glob);
}

bool vt_symbol_matches(const char *symbol, const char *glob)
{
    if (text_matches(symbol, glob))
        return true;
    if (!is_mangled(symbol) && !strpbrk(symbol, ".@<"))
        return false;

    g_autofree char *name = vt_demangle(symbol);

    return vt_name_matches(name, glob);
}

/* A word that every match has in its mangled name too, which spares demangling the rest. */
static char *required_word(const char *glob)
{
    const char *last = strrchr(glob, ':') ? strrchr(glob, ':') + 1 : glob;

    if (strpbrk(glob, "<([{ ~\\") || strstr(glob, "operator") || strstr(glob, "std"))
        return g_strdup("");
    last += strspn(last, "*?");
    return g_strndup(last, strcspn(last, "*?"));
}

static bool function_matches(struct vt_image *image, const struct vt_function *function,
                             const char *glob, const char *word)
{
    if (function->stub ? !g_str_has_suffix(glob, "@plt") : !function->named && !strchr(glob, '+'))
        return false;
    if (function->stub || !function->named)
        return text_matches(vt_image_function_name(image, function), glob);

    size_t count;
    const struct vt_mark *marks = aliases(vt_image_function_table(image), function, &count);

    for (size_t i = 0; i < count; i++) {
        if (marks[i].name && strstr(marks[i].name, word) && vt_symbol_matches(marks[i].name, glob))
            return true;
    }
    return false;
}

bool vt_image_function_matches(struct vt_image *image, const struct vt_function *function,
                               const char *glob)
{
    return function_matches(image, function, glob, "");
}

GPtrArray *vt_image_find_functions(struct vt_image *image, const char *glob)
{
    struct vt_function_table *table = vt_image_function_table(image);
    g_autofree char *word = required_word(glob);
    GPtrArray *found = g_ptr_array_new();

    for (size_t i = 0; i < table->count; i++) {
        if (function_matches(image, &table->functions[i], glob, word))
            g_ptr_array_add(found, &table->functions[i]);
    }
    return found;
}

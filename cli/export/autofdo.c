/*
 * LLVM's sample profile, as text. Lines count from their function's first, and an inlined function
 * is nested under the line that called it. As in AutoFDO, a line has its hottest instruction's
 * count.
 */
#include <inttypes.h>
#include <string.h>

#include "cli/export/export.h"
#include "decoder/views/counts.h"
#include "decoder/views/place.h"

/* A function, a line of one, or a callee of a line. */
struct node {
    char *key; /* a symbol; "12" or "12.3" for a line; "12: symbol" for an inlined function */
    uint64_t count;
    uint64_t entries;
    bool is_line;
    GTree *children;
};

static void free_node(void *data)
{
    struct node *node = data;

    g_tree_destroy(node->children);
    g_free(node->key);
    g_free(node);
}

static int compare_keys(const void *a, const void *b, G_GNUC_UNUSED void *data)
{
    return strverscmp(a, b);
}

static struct node *new_node(char *key)
{
    return g_memdup2(
        &(struct node){key, .children = g_tree_new_full(compare_keys, NULL, NULL, free_node)},
        sizeof(struct node));
}

/* Takes over @key. */
static struct node *child_of(struct node *parent, char *key)
{
    struct node *child = g_tree_lookup(parent->children, key);

    if (child) {
        g_free(key);
        return child;
    }
    child = new_node(key);
    g_tree_insert(parent->children, key, child);
    return child;
}

/* A clone's profile is that of the function that it was made from. */
static char *plain_symbol(const char *symbol)
{
    return g_strcanon(g_strndup(symbol, vt_name_without_clone(symbol)),
                      G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.$", '_');
}

static char *symbol_of(const struct vt_routine *routine)
{
    const char *symbol = vt_image_function_symbol(routine->file->image, routine->function);
    g_autofree char *bare = g_strndup(symbol, strcspn(symbol, "@"));

    return plain_symbol(bare);
}

/* Clang packs the base discriminator, which the profile names, into the low bits, with a prefix
 * code. */
static unsigned base_discriminator(unsigned packed)
{
    if (packed & 1)
        return 0;
    packed >>= 1;
    return packed & 0x20 ? (packed >> 1 & 0xfe0) | (packed & 0x1f) : packed & 0x1f;
}

static char *position(const struct vt_source_frame *frame, unsigned discriminator)
{
    unsigned offset = (frame->line - frame->first_line) & 0xffff;
    unsigned base = base_discriminator(discriminator);

    return base ? g_strdup_printf("%u.%u", offset, base) : g_strdup_printf("%u", offset);
}

static void add_insn(struct node *function, const struct vt_counted_insn *insn)
{
    struct vt_source_frame frames[VT_MAX_INLINING];
    size_t depth = vt_file_frames(insn->file, insn->offset, frames);
    struct vt_line line;

    if (!depth || !vt_file_line(insn->file, insn->offset, &line) || !line.line)
        return;
    for (size_t i = depth - 1; i > 0; i--) {
        g_autofree char *site = position(&frames[i], frames[i].discriminator);
        g_autofree char *symbol = plain_symbol(frames[i - 1].symbol ?: "");

        function = child_of(function, g_strdup_printf("%s: %s", site, symbol));
    }

    struct node *node = child_of(function, position(&frames[0], line.discriminator));

    node->is_line = true;
    node->count = MAX(node->count, insn->cost.instructions);
    for (const struct vt_destination *to = insn->destinations;
         to < insn->destinations + insn->destination_count; to++) {
        const struct vt_routine *callee = to->function->routine;

        if (callee->function && callee->function->named && to->offset == callee->entry &&
            insn->kind != VT_INSN_BRANCH)
            child_of(node, symbol_of(callee))->count += to->count;
    }
}

static uint64_t total_of(const struct node *node)
{
    uint64_t total = 0;

    if (node->is_line)
        return node->count;
    for (GTreeNode *link = g_tree_node_first(node->children); link; link = g_tree_node_next(link))
        total += total_of(g_tree_node_value(link));
    return total;
}

static void put_body(FILE *file, const struct node *function, int depth)
{
    for (GTreeNode *link = g_tree_node_first(function->children); link;
         link = g_tree_node_next(link)) {
        const struct node *node = g_tree_node_value(link);

        fprintf(file, "%*s%s:%s%" PRIu64, depth, "", node->key, node->is_line ? " " : "",
                total_of(node));
        for (GTreeNode *call = node->is_line ? g_tree_node_first(node->children) : NULL; call;
             call = g_tree_node_next(call))
            fprintf(file, " %s:%" PRIu64, (char *)g_tree_node_key(call),
                    ((struct node *)g_tree_node_value(call))->count);
        fputc('\n', file);
        if (!node->is_line)
            put_body(file, node, depth + 1);
    }
}

bool vt_export_autofdo(const struct vt_export *export, GError **error)
{
    struct vt_reading *reading = export->reading;

    g_autoptr(GPtrArray) functions = vt_export_program(reading, error);

    if (!functions)
        return false;

    struct node *root = new_node(NULL);

    for (guint i = 0; i < functions->len; i++) {
        struct vt_counted_code code = vt_counts_of(reading->counts, functions->pdata[i]);

        if (!code.function->routine->function || code.function->routine->function->stub)
            continue;

        struct node *function = child_of(root, symbol_of(code.function->routine));

        function->entries += code.function->calls;
        for (size_t j = 0; j < code.count; j++)
            add_insn(function, &code.insns[j]);
    }
    for (GTreeNode *link = g_tree_node_first(root->children); link; link = g_tree_node_next(link)) {
        const struct node *function = g_tree_node_value(link);

        if (total_of(function)) {
            fprintf(export->file, "%s:%" PRIu64 ":%" PRIu64 "\n", function->key, total_of(function),
                    function->entries);
            put_body(export->file, function, 1);
        }
    }

    bool any = total_of(root);

    free_node(root);
    return any || vt_fail(error, VT_ERROR_FAILED,
                          "%s has no line information: build it with -g or -gline-tables-only, and "
                          "record again",
                          ((struct vt_merged_function *)functions->pdata[0])->routine->file->name);
}

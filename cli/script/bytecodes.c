/* The listing of a JVM's bytecodes. */
#include "cli/reading/route.h"
#include "cli/script/listing.h"
#include "lib/base/text.h"

/* A line but for its start; or "" if it is not selected. */
static char *describe(const struct vt_listing *listing, const struct vt_ran_bytecode *ran)
{
    const struct vt_java_method *method = ran->method;
    const char *glob = listing->reading->options.function;
    g_autoptr(GString) text = g_string_new(method->name);

    if (glob && !vt_java_name_matches(method->name, glob))
        return g_strdup("");
    if (ran->bytecode)
        g_string_append_printf(text, "@%u", ran->bytecode->bci);
    g_string_append_printf(text, " %s", vt_opcode_name(ran->opcode));
    if (ran->bytecode && ran->bytecode->line && method->class->source)
        g_string_append_printf(text, " %s:%u", vt_file_name(method->class->source),
                               ran->bytecode->line);
    return vt_text_printable(text->str);
}

static void list_bytecode(void *data, const struct vt_strand *strand,
                          const struct vt_ran_bytecode *ran)
{
    struct vt_listing *listing = data;
    void *key = ran->bytecode ? (void *)ran->bytecode : GINT_TO_POINTER(ran->opcode);
    char *text = g_hash_table_lookup(listing->known, key);

    if (!text)
        g_hash_table_insert(listing->known, key, text = describe(listing, ran));
    if (!*text || !listing->lines_left)
        return;
    vt_listing_start_line(listing, strand);
    vt_listing_add_text(listing, ran->opaque     ? "# ambiguous span in "
                                 : ran->compiled ? (ran->certain ? "C  " : "C? ")
                                 : ran->certain  ? "I  "
                                                 : "I? ");
    vt_listing_add_text(listing, text);
    vt_listing_end_line(listing);
}

void vt_list_bytecodes(struct vt_listing *listing)
{
    listing->profile = (struct vt_profile){.cut = vt_listing_cut};
    listing->tracker = vt_tracker_new(listing->flow, list_bytecode, listing);
}

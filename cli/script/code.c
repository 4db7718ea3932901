/* The listings of instructions and of branches. */
#include "cli/reading/route.h"
#include "cli/script/listing.h"
#include "lib/base/text.h"

/* One allocation: for each of some instructions of a block, a piece of printable text. */
struct block_text {
    const struct vt_block *block;
    bool selected;
    const char *characters;
    uint32_t starts[]; /* one more than there are pieces */
};

static void add_label(GString *text, const struct vt_block *block, uint64_t offset)
{
    g_autofree char *label = vt_code_label(block->routine, offset);
    g_autofree char *printable = vt_text_printable(label);

    g_string_append(text, printable);
}

static struct block_text *keep_text(struct vt_listing *listing, const struct vt_block *block,
                                    const GString *text, const uint32_t *starts, size_t count)
{
    size_t starts_size = (count + 1) * sizeof(*starts);
    struct block_text *known = g_malloc(sizeof(*known) + starts_size + text->len);

    known->block = block;
    known->selected = vt_reading_selects(listing->reading, block->routine);
    known->characters = memcpy((char *)known->starts + starts_size, text->str, text->len);
    memcpy(known->starts, starts, starts_size);
    g_hash_table_insert(listing->known, (void *)block, known);
    return known;
}

typedef const struct block_text *describe_fn(struct vt_listing *listing,
                                             const struct vt_block *block);

static inline const struct block_text *text_of(struct vt_listing *listing,
                                               const struct vt_block *block, describe_fn *describe)
{
    const struct block_text **recent = &listing->recent[block->offset % VT_RECENT_BLOCKS];

    if (!*recent || (*recent)->block != block)
        *recent = g_hash_table_lookup(listing->known, block) ?: describe(listing, block);
    return *recent;
}

static void add_piece(struct vt_listing *listing, const struct block_text *known, size_t piece)
{
    vt_listing_add(listing, known->characters + known->starts[piece],
                   known->starts[piece + 1] - known->starts[piece]);
}

static const struct block_text *describe_insns(struct vt_listing *listing,
                                               const struct vt_block *block)
{
    g_autofree uint32_t *starts = g_new0(uint32_t, block->instructions + 1);
    g_autoptr(GString) text = g_string_new(NULL);
    uint64_t offset = block->offset;

    for (unsigned i = 0; i < block->instructions; offset += block->sizes[i++]) {
        struct vt_assembly assembly;

        vt_disassemble(listing->disassembler, block->file, offset, &assembly);
        add_label(text, block, offset);
        g_string_append_printf(text, "  %s", assembly.text);
        starts[i + 1] = text->len;
    }
    return keep_text(listing, block, text, starts, block->instructions);
}

static void list_insns(struct vt_profile *profile, struct vt_strand *strand,
                       const struct vt_run *run)
{
    struct vt_listing *listing = (struct vt_listing *)profile;
    const struct block_text *known = text_of(listing, run->block, describe_insns);
    uint64_t address = run->address;

    for (unsigned i = 0; known->selected && i < run->first + run->count;
         address += run->block->sizes[i++]) {
        if (i < run->first)
            continue;
        vt_listing_add_hex(listing, address);
        vt_listing_add_text(listing, " ");
        vt_listing_add_decimal(listing, strand->tid);
        vt_listing_add_text(listing, strand->quality == VT_QUALITY_INFERRED ? " ?" : "  ");
        add_piece(listing, known, i);
        vt_listing_end_line(listing);
    }
}

void vt_list_insns(struct vt_listing *listing)
{
    listing->profile = (struct vt_profile){VT_NEED_MACHINE_CODE, .run = list_insns};
}

/* Its pieces are the labels of its first instruction and of its last. */
static const struct block_text *describe_ends(struct vt_listing *listing,
                                              const struct vt_block *block)
{
    g_autoptr(GString) text = g_string_new(NULL);
    uint32_t starts[3] = {0};

    add_label(text, block, block->offset);
    starts[1] = text->len;
    add_label(text, block, vt_block_last(block));
    starts[2] = text->len;
    return keep_text(listing, block, text, starts, 2);
}

static void list_branch(struct vt_profile *profile, struct vt_strand *strand,
                        const struct vt_run *run)
{
    static const char kinds[][9] = {
        [VT_INSN_BRANCH] = "jcc     ",        [VT_INSN_JUMP] = "jmp     ",
        [VT_INSN_CALL] = "call    ",          [VT_INSN_INDIRECT_JUMP] = "jmp     ",
        [VT_INSN_INDIRECT_CALL] = "call    ", [VT_INSN_RETURN] = "return  ",
        [VT_INSN_SYSCALL] = "syscall ",       [VT_INSN_FAR] = "far     ",
    };
    struct vt_listing *listing = (struct vt_listing *)profile;
    const struct vt_block *block = run->block;
    uint64_t end = run->address + block->size;

    if (run->first + run->count < block->instructions || block->kind == VT_INSN_PLAIN ||
        block->kind > VT_INSN_FAR)
        return;
    if (block->kind == VT_INSN_BRANCH && (!run->next || run->next_address == end))
        return;

    const struct block_text *from = text_of(listing, block, describe_ends);
    const struct block_text *to = run->next ? text_of(listing, run->next, describe_ends) : NULL;

    if (!from->selected && !(to && to->selected))
        return;
    vt_listing_start_line(listing, strand);
    vt_listing_add(listing, kinds[block->kind], sizeof(kinds[0]) - 1);
    vt_listing_add_hex(listing, end - block->sizes[block->instructions - 1]);
    vt_listing_add_text(listing, " ");
    add_piece(listing, from, 1);
    if (to) {
        vt_listing_add_text(listing, " => ");
        vt_listing_add_hex(listing, run->next_address);
        vt_listing_add_text(listing, " ");
        add_piece(listing, to, 0);
    }
    vt_listing_end_line(listing);
}

static void list_values(struct vt_profile *profile, struct vt_strand *strand,
                        const struct vt_flow_event *event)
{
    struct vt_listing *listing = (struct vt_listing *)profile;

    vt_listing_take_values(listing, strand, event);
    if (!listing->values->len)
        return;
    vt_listing_start_line(listing, strand);
    vt_listing_add_text(listing, "values  ");
    vt_listing_add_values(listing);
    vt_listing_end_line(listing);
}

void vt_list_branches(struct vt_listing *listing)
{
    listing->profile = (struct vt_profile){VT_NEED_MACHINE_CODE, .run = list_branch,
                                           .event = list_values, .cut = vt_listing_cut};
}

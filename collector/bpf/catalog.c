#include "collector/bpf/catalog.h"

#include "collector/bpf/price.h"
#include "lib/code/x86.h"
#include "lib/probe/scan.h"

#define MAX_DEFAULT_RETURNS 8
#define IN_VECTOR_REGISTER "in a vector register, which a uprobe cannot read"

struct vt_catalog {
    struct vt_session *session;
    struct vt_bpf *bpf;
    GHashTable *requested; /* by file */
    GHashTable *defaults;  /* by function */
    GHashTable *notices;   /* those given so far */
    unsigned unplaced;
    struct vt_prices prices;
};

struct vt_catalog *vt_catalog_new(struct vt_session *session, struct vt_bpf *bpf)
{
    struct vt_catalog *catalog = g_new(struct vt_catalog, 1);

    *catalog = (struct vt_catalog){
        session,
        bpf,
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref),
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .prices = {VT_EMULATED_NS, VT_STEPPED_NS},
    };
    if (session->metrics)
        vt_prices_measure(&catalog->prices, bpf, session->writer);
    return catalog;
}

void vt_catalog_free(struct vt_catalog *catalog)
{
    GHashTableIter iterator;
    GArray *probes;

    for (g_hash_table_iter_init(&iterator, catalog->requested);
         g_hash_table_iter_next(&iterator, NULL, (void **)&probes);) {
        for (guint i = 0; i < probes->len; i++)
            catalog->unplaced += g_array_index(probes, struct vt_uprobe, i).refused;
    }
    if (catalog->unplaced)
        vt_session_notice(
            catalog->session,
            "%u of the places that --value names could not take a uprobe, and have no "
            "samples: `--source soft` can probe any instruction",
            catalog->unplaced);
    g_hash_table_unref(catalog->requested);
    g_hash_table_unref(catalog->defaults);
    g_hash_table_unref(catalog->notices);
    g_free(catalog);
}

static uint8_t register_slot(enum vt_arch arch, unsigned dwarf_number)
{
    /* rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp and r8 to r15, in struct pt_regs. */
    static const uint8_t x86[] = {10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0};

    if (dwarf_number >= VT_BASE_ZERO)
        return dwarf_number;
    if (arch == VT_ARCH_X86_64)
        return dwarf_number < G_N_ELEMENTS(x86) ? x86[dwarf_number] : VT_BPF_NO_REGISTER;
    return dwarf_number < 32 ? dwarf_number : VT_BPF_NO_REGISTER;
}

static void renumber_registers(struct vt_catalog *catalog, struct vt_site *site, enum vt_arch arch)
{
    for (unsigned i = 0; i < site->plan.operand_count; i++)
        site->plan.operands[i].base = register_slot(arch, site->plan.operands[i].base);
    for (guint i = 0; i < site->fields->len; i++) {
        struct vt_field *field = vt_site_field(site, i);

        if (field->unavailable || site->plan.operands[field->operand].base != VT_BPF_NO_REGISTER)
            continue;
        field->unavailable = g_strdup(IN_VECTOR_REGISTER);

        char *notice = g_strdup_printf("%s:%s is " IN_VECTOR_REGISTER ": `--source soft` can",
                                       field->scope, field->name);

        if (g_hash_table_add(catalog->notices, notice) && site->requested)
            vt_session_notice(catalog->session, "%s", notice);
    }
}

static bool decode(struct vt_image *image, uint64_t file_offset, ZydisDecodedInstruction *detail)
{
    size_t size = ZYDIS_MAX_INSTRUCTION_LENGTH;
    const uint8_t *code = vt_image_code(image, file_offset, &size);
    ZydisDecoder decoder;
    struct vt_insn insn;

    vt_x86_decoder_init(&decoder);
    return code && vt_x86_decode(&decoder, code, size, 0, &insn, detail);
}

static bool pushes_register(const ZydisDecodedInstruction *insn)
{
    return insn->mnemonic == ZYDIS_MNEMONIC_PUSH && (insn->opcode & 0xf8) == 0x50;
}

/* Moves @site to a cheaper instruction if that sees the same. Returns a hit's cost, or 0 to refuse.
 */
static uint32_t place_on_x86(struct vt_image *image, struct vt_site *site)
{
    ZydisDecodedInstruction insn;
    ZydisDecodedInstruction next;

    /* Some kernels take a vector instruction's opcode for a branch's, and emulate that instead. */
    if (!decode(image, site->file_offset, &insn) ||
        insn.encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
        return 0;
    if (insn.mnemonic == ZYDIS_MNEMONIC_ENDBR64 &&
        decode(image, site->file_offset + insn.length, &next) && pushes_register(&next)) {
        site->file_offset += insn.length;
        return VT_EMULATED_NS;
    }
    /* New kernels patch a call over these, which leaves no trap in a trace. */
    if (insn.mnemonic == ZYDIS_MNEMONIC_NOP && (insn.length == 5 || insn.length == 10)) {
        site->file_offset += insn.length;
        return place_on_x86(image, site);
    }
    return pushes_register(&insn) || insn.raw.imm[0].is_relative ||
                   (insn.mnemonic == ZYDIS_MNEMONIC_NOP && insn.length == 1)
               ? VT_EMULATED_NS
               : VT_STEPPED_NS;
}

uint32_t vt_catalog_place(struct vt_image *image, struct vt_site *site)
{
    return vt_image_arch(image) == VT_ARCH_X86_64 ? place_on_x86(image, site) : VT_STEPPED_NS;
}

bool vt_catalog_add(struct vt_catalog *catalog, const struct vt_stored_file *file,
                    struct vt_site *site, GArray *probes)
{
    enum vt_arch arch = vt_image_arch(file->image);
    struct vt_bpf_site entry = {
        .cost_ns = vt_catalog_place(file->image, site),
        .period = site->uses        ? 1
                  : site->requested ? catalog->session->options->value_period
                                    : 0,
    };

    if (!entry.cost_ns)
        return false;
    site->cost_ns = entry.cost_ns =
        entry.cost_ns == VT_EMULATED_NS ? catalog->prices.emulated_ns : catalog->prices.stepped_ns;
    renumber_registers(catalog, site, arch);
    entry.plan = site->plan;
    entry.link_address = vt_image_link_address(file->image, site->file_offset);

    struct vt_uprobe probe = {site->file_offset, site->semaphore,
                              vt_site_write(site, file->id, catalog->session->writer)};

    return vt_bpf_add_site(catalog->bpf, probe.site, &entry) && g_array_append_val(probes, probe);
}

static GArray *add_list(GHashTable *lists, const void *key)
{
    GArray *probes = g_array_new(FALSE, FALSE, sizeof(struct vt_uprobe));

    g_hash_table_insert(lists, (void *)key, probes);
    return probes;
}

GArray *vt_catalog_requested(struct vt_catalog *catalog, const struct vt_stored_file *file)
{
    GArray *probes = g_hash_table_lookup(catalog->requested, file);

    if (probes)
        return probes;
    probes = add_list(catalog->requested, file);
    if (!catalog->session->options->values)
        return probes;

    g_autoptr(GPtrArray) sites = vt_specs_resolve(catalog->session->options->values, file->image);

    for (guint i = 0; i < sites->len; i++)
        catalog->unplaced += !vt_catalog_add(catalog, file, sites->pdata[i], probes);
    return probes;
}

GArray *vt_catalog_defaults(struct vt_catalog *catalog, const struct vt_stored_file *file,
                            const struct vt_function *function)
{
    GArray *probes = g_hash_table_lookup(catalog->defaults, function);

    if (probes)
        return probes;
    probes = add_list(catalog->defaults, function);

    g_autoptr(GArray) places = vt_scan_returns(file->image, function);

    if (places->len > MAX_DEFAULT_RETURNS)
        g_array_set_size(places, 0);
    g_array_prepend_val(places, function->entry);
    for (guint i = 0; i < places->len; i++) {
        g_autoptr(vt_site) site = vt_site_new_default(
            file->image, i ? VT_SITE_RETURN : VT_SITE_ENTRY, g_array_index(places, uint64_t, i));

        if (site)
            vt_catalog_add(catalog, file, site, probes);
    }
    return probes;
}

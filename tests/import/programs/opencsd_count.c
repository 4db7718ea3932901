/*
 * Counts the instructions in ETMv4 frames with OpenCSD and nothing else: the benchmark's peer.
 * Usage: opencsd-count FRAMES TRACE_ID TRCCONFIGR TRCIDR0 TRCIDR1 TRCIDR2 [CODE ADDRESS]...
 */
#include <glib.h>
#include <inttypes.h>
#include <opencsd/c_api/opencsd_c_api.h>
#include <stdio.h>

#define FIRST_DUMP 7

static ocsd_datapath_resp_t count(const void *total, G_GNUC_UNUSED ocsd_trc_index_t index,
                                  G_GNUC_UNUSED uint8_t id, const ocsd_generic_trace_elem *element)
{
    if (element->elem_type == OCSD_GEN_TRC_ELEM_INSTR_RANGE)
        *(uint64_t *)total += element->num_instr_range;
    return OCSD_RESP_CONT;
}

static uint64_t number(const char *text)
{
    return g_ascii_strtoull(text, NULL, 0);
}

static const uint8_t *load(const char *path, size_t *size)
{
    char *bytes;

    if (!g_file_get_contents(path, &bytes, size, NULL))
        g_error("cannot read %s", path);
    return (const uint8_t *)bytes;
}

int main(int argc, char **argv)
{
    if (argc < FIRST_DUMP)
        return 2;

    ocsd_etmv4_cfg config = {.reg_traceidr = number(argv[2]),
                             .reg_configr = number(argv[3]),
                             .reg_idr0 = number(argv[4]),
                             .reg_idr1 = number(argv[5]),
                             .reg_idr2 = number(argv[6]),
                             .arch_ver = ARCH_V8,
                             .core_prof = profile_CortexA};
    dcd_tree_handle_t tree =
        ocsd_create_dcd_tree(OCSD_TRC_SRC_FRAME_FORMATTED, OCSD_DFRMTR_FRAME_MEM_ALIGN);
    uint64_t total = 0;
    uint32_t used;
    uint8_t id;
    size_t size;

    ocsd_dt_create_decoder(tree, OCSD_BUILTIN_DCD_ETMV4I, OCSD_CREATE_FLG_FULL_DECODER, &config,
                           &id);
    ocsd_dt_set_gen_elem_outfn(tree, count, &total);
    for (int i = FIRST_DUMP; i + 1 < argc; i += 2) {
        const uint8_t *code = load(argv[i], &size);

        ocsd_dt_add_buffer_mem_acc(tree, number(argv[i + 1]), OCSD_MEM_SPACE_ANY, code,
                                   size & ~3UL);
    }

    const uint8_t *frames = load(argv[1], &size);

    ocsd_dt_process_data(tree, OCSD_OP_DATA, 0, size, frames, &used);
    ocsd_dt_process_data(tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
    printf("%" PRIu64 "\n", total);
    return 0;
}

#include "decoder/etm/opencsd.h"

#include "lib/base/lock.h"
#include "lib/perf/sync.h"

#define TRACE_ID 0x10

/* OpenCSD keeps its list of trees, its decoders and its log in globals of its own. */
static GMutex *library_lock(void)
{
    static GMutex lock;

    return &lock;
}

static ocsd_err_t add_decoder(dcd_tree_handle_t tree, const struct vt_etm_config *config, int flags,
                              uint8_t *id)
{
    ocsd_etmv4_cfg etm = {.reg_idr0 = config->idr0,
                          .reg_idr1 = config->idr1,
                          .reg_idr2 = config->idr2,
                          .reg_idr8 = config->idr8,
                          .reg_configr = config->configr,
                          .reg_traceidr = TRACE_ID,
                          .arch_ver = ARCH_AA64,
                          .core_prof = profile_CortexA};

    /*
     * OpenCSD's ETE decoder is its ETMv4 one with the version taken from TRCDEVARCH, and version
     * 1.3's C interface gives the packets of only the latter. So that version goes into TRCIDR1.
     */
    if (config->devarch)
        etm.reg_idr1 = (config->idr1 & ~0xff0U) | (config->devarch >> 12 & 0xf) << 8 |
                       (config->devarch >> 16 & 0xf) << 4;
    return ocsd_dt_create_decoder(tree, OCSD_BUILTIN_DCD_ETMV4I, flags, &etm, id);
}

static bool connect(dcd_tree_handle_t tree, const struct vt_etm_config *config,
                    const struct vt_opencsd_sink *sink)
{
    uint8_t id;

    if (sink->packet)
        return add_decoder(tree, config, OCSD_CREATE_FLG_PACKET_PROC, &id) == OCSD_OK &&
               ocsd_dt_attach_packet_callback(tree, id, OCSD_C_API_CB_PKT_SINK, sink->packet,
                                              sink->data) == OCSD_OK;
    return add_decoder(tree, config, OCSD_CREATE_FLG_FULL_DECODER, &id) == OCSD_OK &&
           ocsd_dt_set_gen_elem_outfn(tree, sink->element, sink->data) == OCSD_OK &&
           ocsd_dt_add_callback_mem_acc(tree, 0, UINT64_MAX, OCSD_MEM_SPACE_ANY, sink->read,
                                        sink->data) == OCSD_OK;
}

static dcd_tree_handle_t open_tree(const struct vt_etm_config *config,
                                   const struct vt_opencsd_sink *sink)
{
    VT_LOCKED(library_lock());

    /* Threads that logged errors would race on the library's one log. */
    ocsd_def_errlog_init(OCSD_ERR_SEV_NONE, false);

    dcd_tree_handle_t tree = ocsd_create_dcd_tree(OCSD_TRC_SRC_SINGLE, 0);

    if (tree && !connect(tree, config, sink))
        g_clear_pointer(&tree, ocsd_destroy_dcd_tree);
    return tree;
}

static void close_tree(dcd_tree_handle_t tree)
{
    VT_LOCKED(library_lock());

    ocsd_destroy_dcd_tree(tree);
}

/* Without @reports, what cannot be decoded is only skipped. */
static void run_tree(struct vt_etm_walk *walk, const struct vt_opencsd_sink *sink,
                     const uint8_t *trace, size_t size, bool reports)
{
    dcd_tree_handle_t tree = open_tree(&walk->config, sink);

    if (!tree && reports)
        vt_etm_lose(walk, "OpenCSD does not decode this trace unit's configuration");
    if (!tree)
        return;
    for (size_t at = 0; at < size;) {
        uint32_t used = 0;
        ocsd_datapath_resp_t response =
            ocsd_dt_process_data(tree, OCSD_OP_DATA, at, size - at, trace + at, &used);

        if (OCSD_DATA_RESP_IS_CONT(response) && used == size - at) {
            ocsd_dt_process_data(tree, OCSD_OP_EOT, 0, 0, NULL, NULL);
            break;
        }
        if (reports)
            vt_etm_lose(walk, VT_ETM_MALFORMED);
        ocsd_dt_process_data(tree, OCSD_OP_RESET, 0, 0, NULL, NULL);
        at = vt_find_sync(VT_SOURCE_CORESIGHT, trace, size, at + MAX(used, 1));
    }
    close_tree(tree);
}

static ocsd_datapath_resp_t note_timestamp(const void *data, ocsd_datapath_op_t operation,
                                           ocsd_trc_index_t index, const void *in)
{
    const ocsd_etmv4_i_pkt *packet = in;

    if (operation == OCSD_OP_DATA && packet->type == ETM4_PKT_I_TIMESTAMP)
        g_array_append_vals((GArray *)data, &(struct vt_etm_stamp){index, packet->ts.timestamp}, 1);
    return OCSD_RESP_CONT;
}

void vt_opencsd_decode(struct vt_etm_walk *walk, const struct vt_opencsd_sink *sink,
                       const uint8_t *trace, size_t size)
{
    g_autoptr(GArray) stamps = g_array_new(FALSE, FALSE, sizeof(struct vt_etm_stamp));

    if (walk->stream->record.time_mult)
        run_tree(walk, &(struct vt_opencsd_sink){.packet = note_timestamp, .data = stamps}, trace,
                 size, false);
    vt_etm_start(walk, (const struct vt_etm_stamp *)stamps->data, stamps->len);
    run_tree(walk, sink, trace, size, true);
    vt_etm_finish(walk);
}

void *vt_opencsd_create(void)
{
    return NULL;
}

void vt_opencsd_destroy(G_GNUC_UNUSED void *state)
{
}

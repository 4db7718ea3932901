/* The fast decoder: turns OpenCSD's packets into elements. */
#include "decoder/etm/elements.h"
#include "decoder/etm/etm.h"
#include "decoder/etm/opencsd.h"

/* In TRCIDR0: the start of a transaction is not a P0 element. */
#define IDR0_TRANSACTION_NOT_P0 (1U << 30)
/* In an exception packet: its address is also the target of the branch before it. */
#define EXCEPTION_AT_TARGET 2

struct decoder {
    struct vt_etm_walk walk;
    struct vt_etm_queue queue;
    size_t offset;  /* of the packet at hand */
    bool synced;    /* a trace info packet has come */
    bool excepting; /* the next address is an exception's */
    bool exception_at_target;
    unsigned exception_type;
};

static void add(struct decoder *decoder, enum vt_etm_element_kind kind, uint64_t value)
{
    vt_etm_queue_add(&decoder->queue, (struct vt_etm_element){kind, {value}});
}

static void add_atoms(struct decoder *decoder, ocsd_pkt_atom atoms)
{
    if (!decoder->queue.max_depth) {
        vt_etm_atoms(&decoder->walk, atoms.En_bits, atoms.num);
        return;
    }
    for (unsigned i = 0; i < atoms.num; i++)
        add(decoder, VT_ETM_ATOM, atoms.En_bits >> i & 1);
}

static void add_context(struct decoder *decoder, const etmv4_context_t *context)
{
    if (context->updated)
        vt_etm_queue_add(
            &decoder->queue,
            (struct vt_etm_element){VT_ETM_CONTEXT,
                                    .context = {context->SF, context->updated_c, context->updated_v,
                                                context->ctxtID, context->VMID}});
}

static void add_address(struct decoder *decoder, const ocsd_etmv4_i_pkt *packet, bool has_context)
{
    if (!decoder->excepting || decoder->exception_at_target)
        add(decoder, VT_ETM_ADDRESS, packet->v_addr.val);
    if (has_context)
        add_context(decoder, &packet->context);
    if (decoder->excepting)
        vt_etm_queue_add(
            &decoder->queue,
            (struct vt_etm_element){VT_ETM_EXCEPTION,
                                    .exception = {packet->v_addr.val, decoder->exception_type}});
    decoder->excepting = false;
}

/* After a loss, compressed addresses mean nothing until the next trace info packet. */
static void lose_sync(struct decoder *decoder, const char *cause)
{
    vt_etm_queue_discard(&decoder->queue);
    if (cause)
        vt_etm_lose(&decoder->walk, cause);
    decoder->synced = decoder->excepting = decoder->walk.has_context = false;
}

static void resolve(struct decoder *decoder, const ocsd_etmv4_i_pkt *packet)
{
    if (packet->type == ETM4_PKT_I_COMMIT) {
        vt_etm_queue_commit(&decoder->queue, packet->commit_elements);
        return;
    }
    if (packet->type != ETM4_PKT_I_CANCEL_F1)
        add_atoms(decoder, packet->atom);
    vt_etm_queue_cancel(&decoder->queue, packet->cancel_elements);
    if (packet->type != ETM4_PKT_I_CANCEL_F1)
        vt_etm_queue_mispredict(&decoder->queue);
}

static void read_rare_packet(struct decoder *decoder, const ocsd_etmv4_i_pkt *packet)
{
    switch (packet->type) {
    case ETM4_PKT_I_CTXT:
        add_context(decoder, &packet->context);
        break;
    case ETM4_PKT_I_TRACE_ON:
        add(decoder, VT_ETM_TRACE_ON, decoder->offset);
        break;
    case ETE_PKT_I_PE_RESET:
    case ETE_PKT_I_TRANS_FAIL:
        add(decoder, VT_ETM_ABANDON, 0);
        break;
    case ETM4_PKT_I_TIMESTAMP:
        add(decoder, VT_ETM_TIMESTAMP, packet->ts.timestamp);
        break;
    case ETM4_PKT_I_EXCEPT:
        decoder->excepting = true;
        decoder->exception_type = packet->exception_info.exceptionType;
        decoder->exception_at_target = packet->exception_info.addr_interp == EXCEPTION_AT_TARGET;
        break;
    case ETE_PKT_I_TRANS_ST:
        if (!(decoder->walk.config.idr0 & IDR0_TRANSACTION_NOT_P0))
            add(decoder, VT_ETM_TRANSACTION, 0);
        break;
    case ETM4_PKT_I_Q:
        add(decoder, VT_ETM_UNTRACED, 0);
        if (packet->Q_pkt.addr_present)
            add(decoder, VT_ETM_ADDRESS, packet->v_addr.val);
        break;
    case ETM4_PKT_I_CCNT_F1:
    case ETM4_PKT_I_CCNT_F2:
    case ETM4_PKT_I_CCNT_F3:
        if (packet->pkt_valid.bits.commit_elem_valid)
            vt_etm_queue_commit(&decoder->queue, packet->commit_elements);
        break;
    case ETM4_PKT_I_COMMIT ... ETM4_PKT_I_CANCEL_F3:
        resolve(decoder, packet);
        break;
    case ETM4_PKT_I_DISCARD:
        vt_etm_queue_discard(&decoder->queue);
        vt_etm_abandon(&decoder->walk);
        break;
    case ETM4_PKT_I_OVERFLOW:
        lose_sync(decoder, VT_ETM_OVERFLOW);
        break;
    case ETM4_PKT_I_BAD_SEQUENCE ... ETM4_PKT_I_RESERVED_CFG:
        lose_sync(decoder, VT_ETM_MALFORMED);
        break;
    default:
        break;
    }
}

static void read_packet(struct decoder *decoder, const ocsd_etmv4_i_pkt *packet)
{
    struct vt_etm_queue *queue = &decoder->queue;

    switch (packet->type) {
    case ETM4_PKT_I_ATOM_F6 ... ETM4_PKT_I_ATOM_F3:
        add_atoms(decoder, packet->atom);
        break;
    case ETM4_PKT_I_ADDR_MATCH ... ETM4_PKT_I_ADDR_L_64IS1:
        /* One packet in four is such an address, so it goes straight to the walk if it can. */
        if (queue->depth || decoder->excepting)
            add_address(decoder, packet, false);
        else
            vt_etm_address(&decoder->walk, packet->v_addr.val);
        break;
    case ETM4_PKT_I_ADDR_CTXT_L_32IS0 ... ETM4_PKT_I_ADDR_CTXT_L_64IS1:
        add_address(decoder, packet, true);
        break;
    case ETE_PKT_I_SRC_ADDR_MATCH ... ETE_PKT_I_SRC_ADDR_L_64IS1:
        add(decoder, VT_ETM_SOURCE, packet->v_addr.val);
        break;
    default:
        read_rare_packet(decoder, packet);
    }
    if (queue->depth > queue->max_depth)
        vt_etm_queue_commit(queue, queue->depth - queue->max_depth);
}

static ocsd_datapath_resp_t on_packet(const void *data, ocsd_datapath_op_t operation,
                                      ocsd_trc_index_t index, const void *in)
{
    struct decoder *decoder = (struct decoder *)data;
    const ocsd_etmv4_i_pkt *packet = in;

    decoder->offset = index;
    if (operation == OCSD_OP_RESET) {
        lose_sync(decoder, NULL);
    } else if (operation == OCSD_OP_DATA && decoder->synced) {
        read_packet(decoder, packet);
    } else if (operation == OCSD_OP_DATA && packet->type == ETM4_PKT_I_TRACE_INFO) {
        decoder->synced = true;
        if (packet->pkt_valid.bits.spec_depth_valid)
            decoder->queue.depth = decoder->queue.unseen =
                MIN(packet->curr_spec_depth, decoder->queue.max_depth);
    }
    return OCSD_RESP_CONT;
}

static void decode(G_GNUC_UNUSED void *state, const struct vt_piece *piece, const uint8_t *trace,
                   size_t size, struct vt_track *track)
{
    struct decoder decoder = {.queue.walk = &decoder.walk};

    vt_etm_walk_init(&decoder.walk, piece, track);
    decoder.queue.max_depth = decoder.walk.config.idr8;
    vt_opencsd_decode(&decoder.walk,
                      &(struct vt_opencsd_sink){.packet = on_packet, .data = &decoder}, trace,
                      size);
    vt_etm_queue_discard(&decoder.queue);
}

const struct vt_packet_decoder vt_etm_decoder = {vt_opencsd_create, vt_opencsd_destroy, decode};

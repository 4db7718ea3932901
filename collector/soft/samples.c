#include "collector/soft/samples.h"

#include "collector/soft/java.h"
#include "collector/soft/sites.h"

/* An event is at most this many times as long as its quick sample in the log. */
#define EVENT_GROWTH 6
#define BATCH_WORDS 1024
/* Past this many words without a sample, they had better be walked where they lie. */
#define LONGEST_GAP 64
#define PREFETCH_WORDS 256

const struct vt_word *vt_encoder_find_probe(const struct vt_encoder *encoder, uint32_t word)
{
    const struct vt_word *probe = vt_cache_find_word(encoder->walk.cache, word);

    return probe && probe->kind == VT_WORD_PROBE && probe->site ? probe : NULL;
}

/* Notes a hit whose events will start at @offset. False if it has no place in the trace. */
static inline bool begin_hit(struct vt_encoder *encoder, uint64_t instruction, guint offset)
{
    const struct vt_piece *piece = encoder->piece;

    if (instruction < piece->events.instruction)
        return false;
    if (!encoder->last_samples.count || encoder->last_samples.instruction != instruction)
        encoder->last_samples = (typeof(encoder->last_samples)){
            instruction, 0, offset, piece->events.instruction, piece->samples};
    encoder->last_samples.count++;
    return true;
}

static void put_unfinished(struct vt_encoder *encoder, uint64_t instruction)
{
    struct vt_piece *piece = encoder->piece;
    struct vt_unfinished place = {instruction, encoder->now_ns, piece->events.bytes->len};

    piece->unfinished = piece->unfinished ?: g_array_new(FALSE, FALSE, sizeof(place));
    g_array_append_val(piece->unfinished, place);
}

void vt_encoder_put_sample(struct vt_encoder *encoder, const struct vt_word *probe,
                           const struct vt_log_sample *sample, const uint8_t *bytes)
{
    struct vt_piece *piece = encoder->piece;
    const struct vt_soft_site *site = probe->site;
    uint64_t instruction = encoder->walk.at.path_end - probe->remaining.instructions;
    bool finished = site->plan && !site->paired;

    encoder->totals.stamped_samples++;
    if (vt_encoder_is_stopped(encoder) ||
        !begin_hit(encoder, instruction, piece->events.bytes->len))
        return;
    if (site->anchors) {
        piece->samples +=
            vt_soft_java_anchor(site, bytes, !sample->unreadable, instruction, &piece->events);
        return;
    }
    if (site->plan)
        vt_encoder_put_time(encoder, instruction, sample->tsc);
    if (finished && (!site->id || !sample->weight))
        return;
    if (!finished)
        put_unfinished(encoder, instruction);
    piece->samples += finished;
    vt_event_put(
        &piece->events, finished ? VT_EVENT_SAMPLE : VT_EVENT_UNFINISHED, instruction,
        (uint64_t[]){finished ? site->id : (uint64_t)site, sample->weight, sample->unreadable}, 3,
        bytes, site->plan ? site->plan->sample_size : sizeof(struct vt_snapshot));
}

/* All of a quick sample's event between its instruction and its bytes, which is the same each time.
 */
struct heading {
    uint32_t tag;
    const struct vt_word *probe;
    uint32_t sample_size;
    uint32_t words;
    uint32_t size;
    uint8_t bytes[16];
};

static bool make_heading(const struct vt_encoder *encoder, uint32_t tag, struct heading *heading)
{
    const struct vt_word *probe = vt_encoder_find_probe(encoder, tag % VT_MAX_WORDS);
    uint8_t numbers[8];

    if (!probe || !probe->site->probe.quick)
        return false;

    const struct vt_plan *plan = probe->site->plan;
    size_t size =
        vt_put_varint(vt_put_varint(vt_put_varint(numbers, probe->site->id), 1), 0) - numbers;

    *heading = (struct heading){tag, probe, plan->sample_size, vt_sample_size(plan) / 4};

    uint8_t *out = vt_put_varint(heading->bytes, size + plan->sample_size);

    memcpy(out, numbers, sizeof(numbers));
    heading->size = out + size - heading->bytes;
    return true;
}

/* Writes past the event's end, in steps of a fixed size. */
static inline uint8_t *put_quick(struct vt_encoder *encoder, const struct heading *heading,
                                 uint64_t path_end, const uint32_t *sample, uint8_t *out)
{
    struct vt_piece *piece = encoder->piece;
    uint64_t instruction = path_end - heading->probe->remaining.instructions;

    if (!begin_hit(encoder, instruction, out - piece->events.bytes->data))
        return out;

    uint64_t distance = instruction - piece->events.instruction;
    uint32_t words = heading->words, size = heading->size, sample_size = heading->sample_size;

    piece->events.instruction = instruction;
    piece->samples++;
    *out = VT_EVENT_SAMPLE;
    out = vt_put_varint(out + 1, distance);
    memcpy(out, heading->bytes, sizeof(heading->bytes));
    for (size_t i = 0; i < words; i += 2)
        memcpy(out + size + 4 * i, sample + i, 8);
    return out + size + sample_size;
}

/* Words with the samples between them taken out, so that the walk's memos serve. */
struct batch {
    uint32_t before; /* the walk reads a little to either side */
    uint32_t words[BATCH_WORDS + VT_SEGMENT_SLACK / 4];
    uint32_t *end;
    uint64_t path_end; /* once they have been walked */
};

/* Takes the words up to a tag, or to one that the walk would stop at. */
static inline const uint32_t *gather(struct batch *batch, const struct vt_walk *walk,
                                     const uint32_t *log, const uint32_t *limit)
{
    const struct vt_word *words = walk->cache->words;
    uint32_t count = __atomic_load_n(&walk->cache->word_count, __ATOMIC_ACQUIRE);
    uint64_t path_end = batch->path_end, start_ns = walk->start_ns;
    uint32_t *out = batch->end;

    for (; log < limit; log++) {
        uint32_t id = *(const volatile uint32_t *)log;

        if (id >= count || !vt_word_is_ordinary(&words[id], start_ns))
            break;
        path_end += words[id].lengthens;
        *out++ = id;
    }
    batch->end = out;
    batch->path_end = path_end;
    return log;
}

static const uint32_t *take_run(struct vt_encoder *encoder, struct batch *batch,
                                const uint32_t *log, const uint32_t *limit, const uint32_t *end)
{
    GByteArray *bytes = encoder->piece->events.bytes;
    guint used = bytes->len;
    uint8_t *out =
        g_byte_array_set_size(bytes, used + EVENT_GROWTH * (4 * (limit - log) + VT_SEGMENT_SLACK))
            ->data +
        used;
    struct heading heading = {0};

    for (uint32_t tag; log < limit && vt_log_is_quick(tag = *(const volatile uint32_t *)log);) {
        if ((tag != heading.tag && !make_heading(encoder, tag, &heading)) ||
            end - log <= heading.words) {
            log = end;
            break;
        }
        __builtin_prefetch(log + PREFETCH_WORDS);
        out = put_quick(encoder, &heading, batch->path_end, log + 1, out);
        log += 1 + heading.words;
        log = gather(batch, &encoder->walk, log, MIN(limit, log + LONGEST_GAP));
    }
    g_byte_array_set_size(bytes, out - bytes->data);
    return log;
}

const uint32_t *vt_encoder_take_quick(struct vt_encoder *encoder, const uint32_t *log,
                                      const uint32_t *limit, const uint32_t *end)
{
    struct heading heading;
    struct batch batch;

    if (encoder->muted || vt_encoder_is_stopped(encoder))
        return make_heading(encoder, *log, &heading) ? MIN(log + 1 + heading.words, end) : end;
    batch.before = 0;
    batch.end = batch.words;
    batch.path_end = encoder->walk.at.path_end;
    log = take_run(encoder, &batch, log, MIN(limit, log + BATCH_WORDS), end);
    if (batch.end > batch.words) {
        memset(batch.end, 0, VT_SEGMENT_SLACK);
        vt_memos_walk(&encoder->memos, &encoder->walk, batch.words, batch.end);
        encoder->marker_address = 0;
    }
    return log;
}

void vt_encoder_drop_repeated(struct vt_encoder *encoder)
{
    struct vt_piece *piece = encoder->piece;
    GArray *unfinished = piece->unfinished;

    if (!encoder->last_samples.count ||
        encoder->last_samples.instruction < encoder->walk.at.path_end)
        return;
    g_byte_array_set_size(piece->events.bytes, encoder->last_samples.events_size);
    while (unfinished && unfinished->len &&
           g_array_index(unfinished, struct vt_unfinished, unfinished->len - 1).offset >=
               piece->events.bytes->len)
        g_array_set_size(unfinished, unfinished->len - 1);
    piece->events.instruction = encoder->last_samples.events_instruction;
    piece->samples = encoder->last_samples.samples;
    encoder->last_samples.count = 0;
}

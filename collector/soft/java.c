#include "collector/soft/java.h"

#include <java_format.h>
#include <signal.h>

#include "collector/jvm/jvm.h"
#include "lib/base/io.h"

#define BYTECODE_POINTER 13
#define LOCALS_POINTER 14
#define LOOP_ANCHOR_PERIOD 512

struct codelet {
    struct vt_range range;
    enum vt_anchoring anchoring;
    uint8_t *bytes;
    struct vt_group *group;
};

struct vt_soft_java {
    struct vt_session *session;
    struct vt_cache *cache;
    struct vt_pages *pages;
    int memory_fd;
    struct vt_file_sites *sites;
    GArray *codelets;
};

/* Local variables go down from their pointer. */
struct entry_sample {
    uint64_t bytecode;
    uint64_t locals[VT_JAVA_SLOTS];
};

static const struct vt_plan anchor_plan = {1, 8, {{BYTECODE_POINTER, .size = 8}}};
static const struct vt_plan entry_plan = {
    2,
    sizeof(struct entry_sample),
    {{BYTECODE_POINTER, .size = 8},
     {LOCALS_POINTER, 1, 0, 8 * VT_JAVA_SLOTS, 8, {-8L * (VT_JAVA_SLOTS - 1)}}}};

struct vt_soft_java *vt_soft_java_new(struct vt_session *session, struct vt_sites *sites,
                                      struct vt_cache *cache, struct vt_pages *pages, int memory_fd)
{
    struct vt_soft_java java = {session,
                                cache,
                                pages,
                                memory_fd,
                                vt_sites_of_generated(sites),
                                g_array_new(FALSE, FALSE, sizeof(struct codelet))};

    return g_memdup2(&java, sizeof(java));
}

void vt_soft_java_free(struct vt_soft_java *java)
{
    for (guint i = 0; i < java->codelets->len; i++)
        g_free(g_array_index(java->codelets, struct codelet, i).bytes);
    g_array_unref(java->codelets);
    g_free(java);
}

static void apply(struct vt_soft_java *java, const struct vt_jvm_change *change)
{
    struct vt_range range = {change->address, change->address + change->size};

    if (change->kind == VT_JVM_UNLOADED) {
        vt_pages_forget(java->pages, range);
        vt_sites_remove(java->sites, range);
    } else if (change->kind == VT_JVM_SAMPLED) {
        vt_sites_put(java->sites, range.start,
                     &(struct vt_soft_site){.probe.period = java->session->options->value_period,
                                            .plan = &change->site->java.site->plan,
                                            .id = change->site->id});
        vt_pages_drop(java->pages, range);
    } else if (change->size < VT_CODE_MAX_RANGE) {
        g_array_append_vals(java->codelets, &(struct codelet){range, change->anchoring}, 1);
    }
}

void vt_soft_java_catch_up(struct vt_soft_java *java, pid_t tid)
{
    g_autoptr(GArray) changes =
        tgkill(java->session->pid, tid, 0) ? NULL : vt_jvm_take_changes(java->session->jvm);

    for (guint i = 0; changes && i < changes->len; i++)
        apply(java, &g_array_index(changes, struct vt_jvm_change, i));
}

/* A match that is not at the start of an instruction is never asked for. */
static void add_anchors(struct vt_soft_java *java, const struct codelet *codelet)
{
    static const char *const dispatches[] = {
        "\x41\xff\x24\xda", /* jmp [r10 + rbx * 8] */
        "\xff\xe0",         /* jmp rax, to an exception's handler */
    };
    struct vt_jvm_values *values =
        codelet->anchoring == VT_ANCHOR_ENTRY ? vt_jvm_values(java->session->jvm) : NULL;
    struct vt_soft_site site = {
        .probe.period = codelet->anchoring == VT_ANCHOR_SOMETIMES ? LOOP_ANCHOR_PERIOD : 1,
        .plan = values ? &entry_plan : &anchor_plan,
        .anchors = true,
        .java_values = values};
    const uint8_t *end = codelet->bytes + (codelet->range.end - codelet->range.start);

    for (size_t i = 0; i < G_N_ELEMENTS(dispatches); i++)
        for (const uint8_t *at = codelet->bytes;
             (at = memmem(at, end - at, dispatches[i], strlen(dispatches[i]))); at++)
            vt_sites_put(java->sites, codelet->range.start + (at - codelet->bytes), &site);
}

static bool open_codelet(struct vt_soft_java *java, struct codelet *codelet)
{
    const struct vt_record_options *options = java->session->options;
    size_t size = codelet->range.end - codelet->range.start;

    codelet->bytes = g_realloc(codelet->bytes, size);
    if (!vt_read_at(java->memory_fd, codelet->bytes, size, codelet->range.start))
        return false;
    codelet->group = vt_cache_add_group(java->cache, codelet->range, NULL);
    vt_pages_pin(java->pages, codelet->group, codelet->bytes, NULL);
    if (codelet->anchoring && (options->default_values || options->values))
        add_anchors(java, codelet);
    return true;
}

bool vt_soft_java_code(struct vt_soft_java *java, pid_t tid, uint64_t address, struct vt_code *code)
{
    vt_soft_java_catch_up(java, tid);
    code->sites = code->excluded ? NULL : java->sites;
    code->file_address = 0;
    for (guint i = 0; i < java->codelets->len; i++) {
        struct codelet *codelet = &g_array_index(java->codelets, struct codelet, i);

        if (address < codelet->range.start || address >= codelet->range.end)
            continue;
        if ((!codelet->group || codelet->group->dead) && !open_codelet(java, codelet))
            return false;
        code->range = codelet->range;
        code->bytes = codelet->bytes;
        code->size = codelet->range.end - codelet->range.start;
        code->stable = true;
        code->group = codelet->group;
        return true;
    }
    return false;
}

unsigned vt_soft_java_anchor(const struct vt_soft_site *site, const uint8_t *bytes, bool whole,
                             uint64_t instruction, struct vt_event_writer *events)
{
    uint64_t values[VT_PLAN_MAX_OPERANDS], weight;
    struct entry_sample sample;

    memcpy(&sample, bytes, site->plan->sample_size);
    vt_event_put(events, (enum vt_event_kind)VT_EVENT_JAVA_ANCHOR, instruction, &sample.bytecode, 1,
                 NULL, 0);

    const struct vt_jvm_site *sampled =
        site->java_values && whole ? vt_jvm_values_hit(site->java_values, sample.bytecode, &weight)
                                   : NULL;

    if (!sampled)
        return 0;

    const struct vt_plan *plan = &sampled->java.site->plan;

    for (uint32_t i = 0; i < plan->operand_count; i++)
        values[i] = sample.locals[VT_JAVA_SLOTS - 1 - sampled->java.slots[i]];
    vt_event_put(events, VT_EVENT_SAMPLE, instruction, (uint64_t[]){sampled->id, weight, 0}, 3,
                 values, plan->sample_size);
    return 1;
}

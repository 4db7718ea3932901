#include "collector/jvm/copies.h"

#include <zlib.h>

#include "collector/process.h"
#include "lib/base/units.h"

/* The stubs of a method's calls follow its code. */
#define STUBS_SIZE 1024
#define MAX_RANGE (8 << 20)
#define MAX_RANGES (1 << 20)
/* The pause between two passes is this many times as long as the last took. */
#define PASS_SPACING 20
#define MIN_PAUSE_NS (20 * VT_MS)

struct range {
    uint64_t address;
    uint32_t size;
    uint32_t checksum;
};

struct vt_copies {
    struct vt_session *session;
    GHashTable *ranges; /* by address */
    GArray *fresh;      /* the addresses of those that have no copy yet */
    GByteArray *bytes;
    uint64_t next_pass_ns;
};

struct vt_copies *vt_copies_new(struct vt_session *session)
{
    struct vt_copies copies = {session, g_hash_table_new_full(NULL, NULL, NULL, g_free),
                               g_array_new(FALSE, FALSE, sizeof(uint64_t)), g_byte_array_new()};

    return g_memdup2(&copies, sizeof(copies));
}

void vt_copies_free(struct vt_copies *copies)
{
    g_hash_table_unref(copies->ranges);
    g_array_unref(copies->fresh);
    g_byte_array_unref(copies->bytes);
    g_free(copies);
}

void vt_copies_note(struct vt_copies *copies, const struct vt_java_code_record *code)
{
    struct range range = {code->address,
                          code->size + STUBS_SIZE * (code->kind == VT_JAVA_COMPILED)};

    if (code->kind == VT_JAVA_UNLOADED) {
        g_hash_table_remove(copies->ranges, (void *)code->address);
    } else if (code->size < MAX_RANGE && g_hash_table_size(copies->ranges) < MAX_RANGES) {
        g_hash_table_insert(copies->ranges, (void *)range.address,
                            g_memdup2(&range, sizeof(range)));
        g_array_append_val(copies->fresh, range.address);
    }
}

static void copy(G_GNUC_UNUSED void *address, void *value, void *data)
{
    struct vt_copies *copies = data;
    struct range *range = value;
    uint8_t *bytes = range ? g_byte_array_set_size(copies->bytes, range->size)->data : NULL;

    if (!bytes || !vt_process_read(copies->session->pid, range->address, bytes, range->size))
        return;

    uint32_t checksum = crc32(1, bytes, range->size);
    struct vt_java_code_record record = {{vt_now_ns(), copies->session->pid},
                                         range->address,
                                         .size = range->size,
                                         .kind = VT_JAVA_COPY};

    if (checksum != range->checksum)
        vt_writer_record(copies->session->writer, VT_RECORD_JAVA_CODE, &record, sizeof(record),
                         bytes, range->size);
    range->checksum = checksum;
}

void vt_copies_update(struct vt_copies *copies)
{
    for (guint i = 0; i < copies->fresh->len; i++)
        copy(NULL,
             g_hash_table_lookup(copies->ranges, (void *)g_array_index(copies->fresh, uint64_t, i)),
             copies);
    g_array_set_size(copies->fresh, 0);

    uint64_t start_ns = vt_now_ns();

    if (start_ns < copies->next_pass_ns)
        return;
    g_hash_table_foreach(copies->ranges, copy, copies);
    copies->next_pass_ns = start_ns + MAX(PASS_SPACING * (vt_now_ns() - start_ns), MIN_PAUSE_NS);
}

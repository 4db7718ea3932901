#include "agent.h"

#include <jvmticmlr.h>

void vt_send_range(enum vt_java_code_kind kind, const void *address, size_t size, const char *name)
{
    struct vt_java_code_record record = {.address = (uint64_t)address, .size = size, .kind = kind};

    vt_send_text(VT_RECORD_JAVA_CODE, &record, sizeof(record), name);
}

static void add_places(struct vt_message *message, const char *address,
                       const jvmtiCompiledMethodLoadInlineRecord *record)
{
    for (const PCStackInfo *info = record->pcinfo; info < record->pcinfo + record->numpcs; info++) {
        struct vt_java_place_entry place = {(const char *)info->pc - address, info->numstackframes};

        fwrite(&place, sizeof(place), 1, message->out);
        for (jint i = 0; i < info->numstackframes; i++)
            fwrite(&(struct vt_java_frame_entry){(uint64_t)info->methods[i], info->bcis[i]},
                   sizeof(struct vt_java_frame_entry), 1, message->out);
    }
}

void vt_send_compiled(const struct vt_hotspot *hotspot, jmethodID method, const void *address,
                      size_t size, const void *records)
{
    struct vt_java_code_record record = {.address = (uint64_t)address,
                                         .method = (uint64_t)method,
                                         .size = size,
                                         .kind = VT_JAVA_COMPILED};
    uint64_t entry = vt_hotspot_entry(hotspot, method);
    struct vt_message message;

    /* Code for on-stack replacement is never called. */
    record.entry = entry - record.address < size ? entry : 0;
    if (!vt_message_begin(&message, VT_RECORD_JAVA_CODE, &record, sizeof(record)))
        return;
    for (const jvmtiCompiledMethodLoadRecordHeader *each = records; each; each = each->next)
        if (each->kind == JVMTI_CMLR_INLINE_INFO)
            add_places(&message, address, (const jvmtiCompiledMethodLoadInlineRecord *)each);
    vt_message_send(&message);
}

#include <dlfcn.h>
#include <string.h>

#include "agent.h"

/* Until this release, a jmethodID points at a pointer to the method. */
#define LAST_DIRECT_METHOD_IDS 25

struct lookup {
    void *library;
    bool failed;
};

static uint64_t exported(struct lookup *lookup, const char *name)
{
    const uint64_t *value = dlsym(lookup->library, name);

    lookup->failed |= !value;
    return value ? *value : 0;
}

static uint64_t word_at(uint64_t address)
{
    return *(const uint64_t *)address;
}

/* The word at offset @member of the entry that describes @field of @type. */
static uint64_t field_member(struct lookup *lookup, const char *type, const char *field,
                             const char *member)
{
    uint64_t entry = exported(lookup, "gHotSpotVMStructs");
    uint64_t stride = exported(lookup, "gHotSpotVMStructEntryArrayStride");
    uint64_t type_at = exported(lookup, "gHotSpotVMStructEntryTypeNameOffset");
    uint64_t field_at = exported(lookup, "gHotSpotVMStructEntryFieldNameOffset");
    uint64_t member_at = exported(lookup, member);

    for (; !lookup->failed && entry && word_at(entry + type_at); entry += stride)
        if (!strcmp((const char *)word_at(entry + type_at), type) &&
            !strcmp((const char *)word_at(entry + field_at), field))
            return word_at(entry + member_at);
    lookup->failed = true;
    return 0;
}

static size_t field_offset(struct lookup *lookup, const char *type, const char *field)
{
    return field_member(lookup, type, field, "gHotSpotVMStructEntryOffsetOffset");
}

static size_t type_size(struct lookup *lookup, const char *type)
{
    uint64_t entry = exported(lookup, "gHotSpotVMTypes");
    uint64_t stride = exported(lookup, "gHotSpotVMTypeEntryArrayStride");
    uint64_t type_at = exported(lookup, "gHotSpotVMTypeEntryTypeNameOffset");
    uint64_t size_at = exported(lookup, "gHotSpotVMTypeEntrySizeOffset");

    for (; !lookup->failed && entry && word_at(entry + type_at); entry += stride)
        if (!strcmp((const char *)word_at(entry + type_at), type))
            return word_at(entry + size_at);
    lookup->failed = true;
    return 0;
}

void vt_hotspot_find(struct vt_hotspot *hotspot, jvmtiEnv *jvmti)
{
    struct lookup lookup = {dlopen("libjvm.so", RTLD_LAZY | RTLD_NOLOAD)};
    jint version = 0;

    if (!lookup.library)
        return;
    hotspot->queue = (const char *const *)field_member(&lookup, "AbstractInterpreter", "_code",
                                                       "gHotSpotVMStructEntryAddressOffset");
    hotspot->queue_buffer = field_offset(&lookup, "StubQueue", "_stub_buffer");
    hotspot->queue_begin = field_offset(&lookup, "StubQueue", "_queue_begin");
    hotspot->queue_end = field_offset(&lookup, "StubQueue", "_queue_end");
    hotspot->codelet_size = field_offset(&lookup, "InterpreterCodelet", "_size");
    hotspot->codelet_name = field_offset(&lookup, "InterpreterCodelet", "_description");
    hotspot->has_interpreter = !lookup.failed;
    hotspot->const_method = field_offset(&lookup, "Method", "_constMethod");
    hotspot->compiled_entry = field_offset(&lookup, "Method", "_from_compiled_entry");
    hotspot->const_method_size = type_size(&lookup, "ConstMethod");
    (*jvmti)->GetVersionNumber(jvmti, &version);
    hotspot->has_methods = !lookup.failed && (version & JVMTI_VERSION_MASK_MAJOR) >>
                                                 JVMTI_VERSION_SHIFT_MAJOR <=
                                                 LAST_DIRECT_METHOD_IDS;
    dlclose(lookup.library);
}

static uint64_t method_field(const struct vt_hotspot *hotspot, jmethodID method, size_t offset)
{
    uint64_t own = hotspot->has_methods && method ? word_at((uint64_t)method) : 0;

    return own ? word_at(own + offset) : 0;
}

uint64_t vt_hotspot_bytecodes(const struct vt_hotspot *hotspot, jmethodID method)
{
    uint64_t constants = method_field(hotspot, method, hotspot->const_method);

    return constants ? constants + hotspot->const_method_size : 0;
}

uint64_t vt_hotspot_entry(const struct vt_hotspot *hotspot, jmethodID method)
{
    return method_field(hotspot, method, hotspot->compiled_entry);
}

void vt_send_interpreter(const struct vt_hotspot *hotspot)
{
    const char *queue = hotspot->has_interpreter ? *hotspot->queue : NULL;

    if (!queue)
        return;

    const char *buffer = *(const char *const *)(queue + hotspot->queue_buffer);
    const char *end = buffer + *(const int *)(queue + hotspot->queue_end);
    int size = 1;

    for (const char *codelet = buffer + *(const int *)(queue + hotspot->queue_begin);
         codelet < end && size > 0; codelet += size) {
        size = *(const int *)(codelet + hotspot->codelet_size);
        vt_send_range(VT_JAVA_CODELET, codelet, size,
                      *(const char *const *)(codelet + hotspot->codelet_name));
    }
}

#include <classfile_constants.h>
#include <stdlib.h>
#include <string.h>

#include "agent.h"

/* A constant pool, which the JVM itself has just written in the class file's format. */
struct pool {
    const uint8_t **entries; /* by index, at each one's tag; NULL in the second half of a long */
    jint count;
};

static unsigned big_endian(const uint8_t *bytes)
{
    return bytes[0] << 8 | bytes[1];
}

static size_t entry_size(const uint8_t *entry)
{
    switch (*entry) {
    case JVM_CONSTANT_Utf8:
        return 3 + big_endian(entry + 1);
    case JVM_CONSTANT_Long:
    case JVM_CONSTANT_Double:
        return 9;
    case JVM_CONSTANT_MethodHandle:
        return 4;
    case JVM_CONSTANT_Class:
    case JVM_CONSTANT_String:
    case JVM_CONSTANT_MethodType:
        return 3;
    default:
        return 5;
    }
}

/* The entry that the index at @reference names. */
static const uint8_t *follow(const struct pool *pool, const uint8_t *reference)
{
    static const uint8_t nothing[5];
    unsigned index = big_endian(reference);

    return index < (unsigned)pool->count && pool->entries[index] ? pool->entries[index] : nothing;
}

static uint32_t hash_text(uint32_t hash, const uint8_t *entry)
{
    return *entry == JVM_CONSTANT_Utf8
               ? vt_java_hash(hash, (const char *)entry + 3, big_endian(entry + 1))
               : hash;
}

static uint32_t list_callees(const struct pool *pool, struct vt_java_callee *callees)
{
    uint32_t count = 0;

    for (jint i = 1; i < pool->count; i++) {
        const uint8_t *entry = pool->entries[i];

        if (!entry ||
            (*entry != JVM_CONSTANT_Methodref && *entry != JVM_CONSTANT_InterfaceMethodref))
            continue;

        const uint8_t *class = follow(pool, entry + 1), *method = follow(pool, entry + 3);

        callees[count++] = (struct vt_java_callee){
            i, hash_text(VT_JAVA_HASH_START, follow(pool, class + 1)),
            hash_text(hash_text(VT_JAVA_HASH_START, follow(pool, method + 1)),
                      follow(pool, method + 3))};
    }
    return count;
}

/* Only hashes of names leave the JVM, and none of the pool's strings. Free the result. */
static struct vt_java_callee *find_callees(jvmtiEnv *jvmti, jclass class, uint32_t *count)
{
    struct pool pool = {0};
    unsigned char *bytes;
    jint size;

    if ((*jvmti)->GetConstantPool(jvmti, class, &pool.count, &size, &bytes))
        return NULL;

    struct vt_java_callee *callees = calloc(pool.count + 1, sizeof(*callees));
    const uint8_t *entry = bytes;

    pool.entries = calloc(pool.count + 1, sizeof(*pool.entries));
    for (jint i = 1; pool.entries && i < pool.count && entry < bytes + size; i++) {
        pool.entries[i] = entry;
        i += *entry == JVM_CONSTANT_Long || *entry == JVM_CONSTANT_Double;
        entry += entry_size(entry);
    }
    if (callees && pool.entries)
        *count = list_callees(&pool, callees);
    free(pool.entries);
    vt_release(jvmti, bytes);
    return callees;
}

static void add_method(struct vt_message *message, jvmtiEnv *jvmti,
                       const struct vt_hotspot *hotspot, jmethodID method)
{
    char *name = NULL, *descriptor = NULL;
    unsigned char *bytecodes = NULL;
    jvmtiLineNumberEntry *lines = NULL;
    jint size = 0, line_count = 0, flags = 0;

    (*jvmti)->GetMethodName(jvmti, method, &name, &descriptor, NULL);
    (*jvmti)->GetMethodModifiers(jvmti, method, &flags);
    (*jvmti)->GetBytecodes(jvmti, method, &size, &bytecodes);
    (*jvmti)->GetLineNumberTable(jvmti, method, &line_count, &lines);

    struct vt_java_method_entry entry = {(uint64_t)method,
                                         size ? vt_hotspot_bytecodes(hotspot, method) : 0, size,
                                         line_count, flags};

    fwrite(&entry, sizeof(entry), 1, message->out);
    vt_message_add_text(message, name);
    vt_message_add_text(message, descriptor);
    if (size)
        fwrite(bytecodes, size, 1, message->out);
    for (jint i = 0; i < entry.line_count; i++)
        fwrite(&(struct vt_java_line){lines[i].start_location, lines[i].line_number},
               sizeof(struct vt_java_line), 1, message->out);
    vt_release(jvmti, name);
    vt_release(jvmti, descriptor);
    vt_release(jvmti, bytecodes);
    vt_release(jvmti, lines);
}

void vt_send_class(jvmtiEnv *jvmti, const struct vt_hotspot *hotspot, jclass class)
{
    jmethodID *methods = NULL;
    jint count = 0;

    if ((*jvmti)->GetClassMethods(jvmti, class, &count, &methods) || !count) {
        vt_release(jvmti, methods);
        return;
    }

    struct vt_java_class_record record = {.method_count = count};
    struct vt_java_callee *callees = find_callees(jvmti, class, &record.callee_count);
    char *signature = NULL, *source = NULL;
    struct vt_message message;

    (*jvmti)->GetSourceFileName(jvmti, class, &source);
    if (!(*jvmti)->GetClassSignature(jvmti, class, &signature, NULL) && strlen(signature) > 2 &&
        vt_message_begin(&message, VT_RECORD_JAVA_CLASS, &record, sizeof(record))) {
        /* It is "Lpackage/Name;". */
        signature[strlen(signature) - 1] = '\0';
        vt_message_add_text(&message, signature + 1);
        vt_message_add_text(&message, source);
        if (callees)
            fwrite(callees, sizeof(*callees), record.callee_count, message.out);
        for (jint i = 0; i < count; i++)
            add_method(&message, jvmti, hotspot, methods[i]);
        vt_message_send(&message);
    }
    free(callees);
    vt_release(jvmti, signature);
    vt_release(jvmti, source);
    vt_release(jvmti, methods);
}

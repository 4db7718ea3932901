/*
 * The JVMTI agent. It describes classes and generated code to vtrace, and changes neither.
 *
 * It never fails the JVM. Once vtrace is gone or stops reading, it turns its events off, and stays
 * idle until another recording loads it again.
 */
#pragma once

#include <jvmti.h>
#include <stdbool.h>
#include <stdio.h>

#include "java_format.h"

/* A record that is being put together. Write its tail to @out. */
struct vt_message {
    FILE *out;
    char *bytes;
    size_t size;
};

/* Connects as @options say. False if that fails, or if another recording is still connected. */
bool vt_channel_open(const char *options);
bool vt_channel_is_open(void);

bool vt_message_begin(struct vt_message *message, enum vt_java_record_kind kind, const void *fixed,
                      size_t fixed_size);
void vt_message_add_text(struct vt_message *message, const char *text);
void vt_message_send(struct vt_message *message);

void vt_send_text(enum vt_java_record_kind kind, const void *fixed, size_t fixed_size,
                  const char *text);

/* Where HotSpot keeps what JVMTI does not tell, from the tables that it exports for debuggers. */
struct vt_hotspot {
    bool has_interpreter;
    bool has_methods;
    const char *const *queue;
    size_t queue_buffer, queue_begin, queue_end;
    size_t codelet_size, codelet_name;
    size_t const_method, const_method_size, compiled_entry;
};

void vt_hotspot_find(struct vt_hotspot *hotspot, jvmtiEnv *jvmti);

/* The address of the bytecodes of @method, whose class must be held; or 0. */
uint64_t vt_hotspot_bytecodes(const struct vt_hotspot *hotspot, jmethodID method);

/* Where compiled code calls @method at present, or 0. */
uint64_t vt_hotspot_entry(const struct vt_hotspot *hotspot, jmethodID method);

void vt_send_interpreter(const struct vt_hotspot *hotspot);
void vt_send_class(jvmtiEnv *jvmti, const struct vt_hotspot *hotspot, jclass class);
void vt_send_range(enum vt_java_code_kind kind, const void *address, size_t size, const char *name);

/* @records is the compile_info of CompiledMethodLoad. */
void vt_send_compiled(const struct vt_hotspot *hotspot, jmethodID method, const void *address,
                      size_t size, const void *records);

static inline void vt_release(jvmtiEnv *jvmti, void *memory)
{
    (*jvmti)->Deallocate(jvmti, memory);
}

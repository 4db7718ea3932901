/*
 * A session's end of the agent's connection. It copies the agent's records into the recording, and
 * passes on to the trace source what they say of generated code.
 */
#pragma once

#include "collector/jvm/agent.h"
#include "collector/jvm/values.h"

/* Where in the interpreter a sample of the bytecode pointer is worth taking. */
enum vt_anchoring {
    VT_ANCHOR_NEVER,
    VT_ANCHOR_SOMETIMES, /* only a trace that starts in a loop needs it */
    VT_ANCHOR_ALWAYS,    /* the opcodes alone may not tell where control goes */
    VT_ANCHOR_ENTRY,     /* the same, as a method is entered */
};

struct vt_jvm_change {
    enum {
        VT_JVM_CODELET,  /* a part of the interpreter, which never changes */
        VT_JVM_UNLOADED, /* whatever runs here next is other code, even with the same bytes */
        VT_JVM_SAMPLED,  /* the entry of a compiled method that has a @site */
    } kind;
    enum vt_anchoring anchoring;
    uint64_t address;
    uint64_t size;
    const struct vt_jvm_site *site;
};

/* Listens for @agent, and loads it if the target is already running. NULL, said why, if it fails.
 */
struct vt_jvm *vt_jvm_start(struct vt_session *session, const struct vt_agent *agent);

/* Writes what remains, lets the agent go idle, and frees @jvm. Call it once the sources stop. */
void vt_jvm_stop(struct vt_jvm *jvm);

/* The struct vt_jvm_change that the agent has told of since the last call, or NULL. For any thread.
 */
GArray *vt_jvm_take_changes(struct vt_jvm *jvm);

/* Once the sources have started. Unless that is soft, the JVM's code is copied from now on. */
void vt_jvm_set_source(struct vt_jvm *jvm, enum vt_source source);

/* NULL without `--value`. */
struct vt_jvm_values *vt_jvm_values(const struct vt_jvm *jvm);

/* For a session with no agent: says so if the target turns out to have started a JVM. */
void vt_jvm_watch_for_strays(struct vt_session *session);

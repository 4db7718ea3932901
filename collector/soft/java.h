/*
 * What the translator does differently in HotSpot's generated code.
 *
 * The interpreter never changes, so it is stable code, and has probes that sample the bytecode
 * pointer. Compiled methods are changeable like any other. The space's lock guards all of this.
 */
#pragma once

#include "collector/soft/pages.h"
#include "collector/soft/regions.h"
#include "lib/recording/events.h"

struct vt_soft_java *vt_soft_java_new(struct vt_session *session, struct vt_sites *sites,
                                      struct vt_cache *cache, struct vt_pages *pages,
                                      int memory_fd);
void vt_soft_java_free(struct vt_soft_java *java);

/* Acts on what the agent has said, if thread @tid is the JVM's. */
void vt_soft_java_catch_up(struct vt_soft_java *java, pid_t tid);

/* Gives generated @code its sites. If @address is in the interpreter, fills in the rest too. */
bool vt_soft_java_code(struct vt_soft_java *java, pid_t tid, uint64_t address,
                       struct vt_code *code);

/* Turns the @bytes that an anchor's @site took into events. Returns how many are samples. */
unsigned vt_soft_java_anchor(const struct vt_soft_site *site, const uint8_t *bytes, bool whole,
                             uint64_t instruction, struct vt_event_writer *events);

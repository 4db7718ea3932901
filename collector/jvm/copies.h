/*
 * Copies of a JVM's generated code, for hardware trace. HotSpot patches its code without a word, so
 * all of it is read again and again, and what has changed is copied anew.
 */
#pragma once

#include <java_format.h>

#include "collector/session.h"

struct vt_copies *vt_copies_new(struct vt_session *session);
void vt_copies_free(struct vt_copies *copies);

void vt_copies_note(struct vt_copies *copies, const struct vt_java_code_record *code);

/* Copies what is new and, when it is time, what has changed. */
void vt_copies_update(struct vt_copies *copies);

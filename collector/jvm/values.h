/* The methods that `--value` names, as their classes become known. Any thread may call it. */
#pragma once

#include "collector/session.h"
#include "lib/probe/java.h"
#include "lib/recording/records.h"

struct vt_jvm_site {
    struct vt_java_site java;
    uint32_t id;
    uint64_t address; /* of its bytecodes */
    uint64_t hits;    /* in the interpreter */
};

struct vt_jvm_values *vt_jvm_values_new(struct vt_session *session);
void vt_jvm_values_free(struct vt_jvm_values *values);

void vt_jvm_values_add_class(struct vt_jvm_values *values, const struct vt_record *record);

/* NULL unless the method that the agent calls @id is sampled. It lives as long as @values. */
const struct vt_jvm_site *vt_jvm_values_of(struct vt_jvm_values *values, uint64_t id);

/*
 * Counts an interpreted call of the method whose bytecodes are at @address. Returns its site if the
 * call is to be a sample, of *@weight.
 */
const struct vt_jvm_site *vt_jvm_values_hit(struct vt_jvm_values *values, uint64_t address,
                                            uint64_t *weight);

/* What the views of `record --memory` share. */
#pragma once

#include "cli/reading/reading.h"
#include "decoder/memory/objects.h"

bool vt_reading_has_operands(const struct vt_reading *reading);

/* Fails, and says how to record them, if there are none. */
bool vt_reading_need_operands(const struct vt_reading *reading, GError **error);

/* Marks @table as estimated or incomplete, as @accesses demands. */
void vt_accesses_qualify(const struct vt_accesses *accesses, const struct vt_flow *flow,
                         struct vt_table *table);

/* What the instructions of one source line share, in all inputs. Free it with g_free(). */
char *vt_line_key(struct vt_reading *reading, const struct vt_data_insn *insn);

/* "parse at table.c:41". Free each with g_free(). */
char *vt_format_code(const struct vt_routine *routine, const struct vt_file *file, uint64_t offset);

/* A global's name, "stack" or "heap from parse at table.c:41"; NULL if it is not known. */
char *vt_format_object(const struct vt_object *object);

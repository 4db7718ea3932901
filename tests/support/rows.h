/* Reading `vtrace report --json` in a test. A field or row that is missing fails the test. */
#pragma once

#include <json-c/json.h>

#include "tests/support/run.h"

/* The whole document that `vtrace report ARGUMENTS --json` prints. */
json_object *vt_report(const char *format, ...) G_GNUC_PRINTF(1, 2);

json_object *vt_field(json_object *object, const char *name);
int64_t vt_int(json_object *object, const char *name);
double vt_double(json_object *object, const char *name);
const char *vt_string(json_object *object, const char *name);

/* The length of the array in field @name, such as "rows", and its element @index. */
size_t vt_length(json_object *object, const char *name);
json_object *vt_item(json_object *object, const char *name, size_t index);

/* The first row of @report whose field @name is @value. */
json_object *vt_row(json_object *report, const char *name, const char *value);

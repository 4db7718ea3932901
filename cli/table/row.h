/*
 * A row is a JSON object, whose fields may hold lists of further objects. Text is made printable
 * as it goes in, so every renderer can trust it to be UTF-8 without control characters.
 */
#pragma once

#include <glib.h>
#include <json-c/json.h>
#include <stdbool.h>
#include <stdint.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_object, json_object_put)

/* @field must be a string literal. NULL text, and a real that is not finite, are stored as null. */
void vt_row_set(json_object *row, const char *field, json_object *value);
void vt_row_set_text(json_object *row, const char *field, const char *text);
void vt_row_set_count(json_object *row, const char *field, uint64_t count);
void vt_row_set_real(json_object *row, const char *field, double real);
void vt_row_set_address(json_object *row, const char *field, uint64_t address);

/* Each adds an empty list or object, and returns it for filling. */
json_object *vt_row_add_list(json_object *row, const char *field);
json_object *vt_row_add_object(json_object *row, const char *field);
json_object *vt_list_add_object(json_object *list);

void vt_list_add_text(json_object *list, const char *text);
void vt_list_add_count(json_object *list, uint64_t count);

/* A field that is missing reads as "", 0 or an empty list. */
const char *vt_row_text(const json_object *row, const char *field);
uint64_t vt_row_count(const json_object *row, const char *field);
double vt_row_real(const json_object *row, const char *field);
size_t vt_row_length(const json_object *row, const char *field);
json_object *vt_row_item(const json_object *row, const char *field, size_t index);

/* Compact JSON, which lives as long as @value. */
const char *vt_row_json(json_object *value);

/* A new string, made printable. */
json_object *vt_json_text(const char *text);

/* Symbols as people read and type them. */
#pragma once

#include <stdbool.h>

/* @symbol without its version, demangled if it is C++ or Rust. Free it with g_free(). */
char *vt_demangle(const char *symbol);

/* Whether @glob names @symbol, in any of the ways that vt_image_find_functions() allows. */
bool vt_symbol_matches(const char *symbol, const char *glob);

/* The same for a @name that is demangled already. */
bool vt_name_matches(const char *name, const char *glob);

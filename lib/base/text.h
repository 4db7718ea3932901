/* Text that came from a target, a recording or a user. */
#pragma once

/*
 * A copy of @text that is valid UTF-8 and can move no terminal's cursor: control characters and
 * stray bytes become \xNN. Free it with g_free().
 */
char *vt_text_printable(const char *text);

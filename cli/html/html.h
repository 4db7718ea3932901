/* The report as one page, with its data, style and script inside. page/types.d.ts describes the
 * data. */
#pragma once

#include "cli/report/view.h"

/* Unless @view is one that the page shows anyway, it adds that view as a table, and opens on it. */
bool vt_html_write(struct vt_reading *reading, const struct vt_view *view, const char *path,
                   GError **error);

/* Targets that run in the background, in rounds, until the test lets them finish: see
 * programs/pace.h. */
#pragma once

#include "tests/support/rows.h"

#define VT_SOFT(name) VT_PROGRAM("soft/" name)
#define VT_SOFT_SOURCE(name) VT_SOURCE_DIR "/tests/soft/programs/" name
#define VT_RECORD "vtrace record --source soft "

/* Starts a shell command, which is killed if the test ends first. */
GPid vt_start(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Its status, as a shell gives it. */
int vt_finish(GPid pid);

/* Waits for a shell condition to hold. */
void vt_await(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Starts @command, and waits until it says that it is ready. */
GPid vt_start_target(const char *command);

/* Has it finish, and checks that it did so well. */
void vt_finish_target(GPid pid);

/* Checks that @pid has no tracer, and no mapping or descriptor of vtrace's. */
void vt_assert_untouched(GPid pid);

/* The calls of @function in the recording, or 0. */
int64_t vt_calls(const char *function);

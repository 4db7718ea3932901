/*
 * A spell in the program's own code, which ends at the thread's next stop. Its system calls stop it
 * too, so it can change nothing unseen.
 */
#pragma once

#include "collector/soft/tracer.h"

/* For an instruction that cannot be translated. Mostly that faults at once, and nothing is lost. */
void vt_excursion_begin(struct vt_thread *thread, int signal);

/* For a doze (doze.h). Returns false if the thread is not to have one. */
bool vt_excursion_doze(struct vt_thread *thread);

/* Accounts for either, once the thread is parked. May turn @stop into a plain trap. */
void vt_excursion_end(struct vt_thread *thread, struct vt_stop *stop);

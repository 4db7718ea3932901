/*
 * Noticing a JVM, and putting the agent's library where that JVM can load it.
 *
 * The library and vtrace's socket lie in a folder of their own in the target's /tmp. It belongs to
 * the front end, which outlives a command's start-up however short the recording is.
 */
#pragma once

#include "collector/options.h"

#define VT_AGENT_LIBRARY "libvtrace-agent-" VT_VERSION ".so"
#define VT_AGENT_SOCKET "socket"

struct vt_agent {
    int tmp_fd;
    int folder_fd;
    char *folder;   /* its name within /tmp */
    char *library;  /* the path that the target loads */
    char *options;  /* for the agent */
    char **command; /* the user's, with the argument that loads the agent; NULL for an attach */
};

/*
 * NULL unless the target is a JVM that can take the agent; if it is one that cannot, this says why.
 * @executable is the command's, or NULL.
 */
struct vt_agent *vt_agent_place(const struct vt_record_options *options, const char *executable);
void vt_agent_remove(struct vt_agent *agent);
VT_DEFINE_AUTO(vt_agent, vt_agent_remove)

/* Tells the user that the JVM's methods go unnamed, because of @cause. */
void vt_agent_say_native(const struct vt_record_options *options, const char *cause);

#include "collector/jvm/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "collector/jvm/hotspot.h"
#include "collector/process.h"
#include "lib/base/io.h"

#ifdef __x86_64__
extern const uint8_t vt_agent_image[], vt_agent_image_end[];
#endif

void vt_agent_say_native(const struct vt_record_options *options, const char *cause)
{
    g_autofree char *message = g_strconcat("tracing the JVM as native code: ", cause, NULL);

    options->say(message);
}

static bool write_library(const struct vt_agent *agent, GError **error)
{
#ifdef __x86_64__
    vt_autofd int fd =
        openat(agent->folder_fd, VT_AGENT_LIBRARY, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0555);

    return (fd >= 0 && fchmod(fd, 0555) == 0 &&
            vt_write_at(fd, vt_agent_image, vt_agent_image_end - vt_agent_image, 0)) ||
           vt_fail_errno(error, "cannot write %s", agent->library);
#else
    return vt_fail(error, VT_ERROR_UNSUPPORTED, "%s is built only for x86-64", agent->library);
#endif
}

static bool make_folder(struct vt_agent *agent, pid_t pid, GError **error)
{
    struct statvfs mount;
    struct stat folder;

    agent->tmp_fd = vt_process_open_within(pid, "tmp", O_PATH | O_DIRECTORY);
    if (fstatvfs(agent->tmp_fd, &mount) == 0 && mount.f_flag & ST_NOEXEC)
        return vt_fail(error, VT_ERROR_UNSUPPORTED,
                       "its /tmp is mounted noexec, so it cannot load the agent from there");
    if (agent->tmp_fd < 0 || mkdirat(agent->tmp_fd, agent->folder, 0700) < 0)
        return vt_fail_errno(error, "cannot make a folder for the agent in its /tmp");

    /* Whoever owns that /tmp could have swapped the folder for another. */
    vt_autofd int fd =
        openat(agent->tmp_fd, agent->folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

    if (fstat(fd, &folder) < 0 || folder.st_uid != geteuid() || folder.st_mode & 077 ||
        fchmod(fd, 0711) < 0)
        return vt_fail(error, VT_ERROR_FAILED, "/tmp/%s was replaced", agent->folder);
    agent->folder_fd = g_steal_fd(&fd);
    return true;
}

/* The JVM of the JDK whose launcher @executable is, or NULL. */
static char *launcher_library(const char *executable)
{
    g_autofree char *bin = g_path_get_dirname(executable);
    g_autofree char *library = g_build_filename(bin, "../lib/server/libjvm.so", NULL);
    g_autoptr(GMappedFile) file = g_file_test(library, G_FILE_TEST_EXISTS)
                                      ? g_mapped_file_new(executable, FALSE, NULL)
                                      : NULL;

    return file && vt_mapped_file_mentions(file, "JLI_Launch") ? g_steal_pointer(&library) : NULL;
}

/* The JDK's other tools pass an argument on to their JVM if it starts with -J. */
static char **extend_command(char **command, const char *executable, const struct vt_agent *agent)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_autofree char *argument =
        g_strdup_printf("%s-agentpath:%s=%s", g_str_has_suffix(executable, "/java") ? "" : "-J",
                        agent->library, agent->options);

    g_strv_builder_add_many(builder, command[0], argument, NULL);
    g_strv_builder_addv(builder, (const char **)command + 1);
    return g_strv_builder_end(builder);
}

static bool check(const char *library, GError **error)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new(library, FALSE, NULL);

    /* A running JVM's library may have been replaced since. The agent then finds out. */
    return !file || vt_mapped_file_mentions(file, "gHotSpotVMStructs") ||
           vt_fail(error, VT_ERROR_UNSUPPORTED, "it is not HotSpot");
}

struct vt_agent *vt_agent_place(const struct vt_record_options *options, const char *executable)
{
    g_autofree char *launcher = executable ? realpath(executable, NULL) : NULL;
    g_autofree char *mapped = executable ? NULL : vt_hotspot_mapped(options->pid, "/libjvm.so");
    g_autofree char *library = launcher ? launcher_library(launcher)
                               : mapped ? g_strdup_printf("/proc/%d/root%s", options->pid, mapped)
                                        : NULL;

    if (!library)
        return NULL;

    g_autoptr(vt_agent) agent = g_new(struct vt_agent, 1);
    g_autofree char *id = g_uuid_string_random();
    g_autoptr(GError) error = NULL;

    *agent = (struct vt_agent){-1, -1, g_strconcat("vtrace-", id, NULL)};
    agent->options = g_strdup_printf("/tmp/%s/" VT_AGENT_SOCKET, agent->folder);
    agent->library = g_strdup_printf("/tmp/%s/" VT_AGENT_LIBRARY, agent->folder);
    if (!check(library, &error) ||
        !make_folder(agent, executable ? getpid() : options->pid, &error) ||
        !write_library(agent, &error)) {
        vt_agent_say_native(options, error->message);
        return NULL;
    }
    if (launcher)
        agent->command = extend_command(options->command, launcher, agent);
    return g_steal_pointer(&agent);
}

void vt_agent_remove(struct vt_agent *agent)
{
    if (agent->folder_fd >= 0) {
        unlinkat(agent->folder_fd, VT_AGENT_LIBRARY, 0);
        unlinkat(agent->folder_fd, VT_AGENT_SOCKET, 0);
        unlinkat(agent->tmp_fd, agent->folder, AT_REMOVEDIR);
    }
    vt_close(&agent->folder_fd);
    vt_close(&agent->tmp_fd);
    g_free(agent->folder);
    g_free(agent->library);
    g_free(agent->options);
    g_strfreev(agent->command);
    g_free(agent);
}

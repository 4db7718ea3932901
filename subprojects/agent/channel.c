#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent.h"

/* A vtrace that is stopped holds the JVM up for no longer than this, and only once. */
#define PATIENCE_S 5

struct header {
    uint16_t kind;
    uint16_t fixed_size;
    uint32_t tail_size;
};

/* It outlives each recording, and the next one has no other way to find it. */
static struct {
    pthread_mutex_t lock;
    int fd;
} channel = {PTHREAD_MUTEX_INITIALIZER, -1};

static void disconnect(void)
{
    close(channel.fd);
    __atomic_store_n(&channel.fd, -1, __ATOMIC_RELAXED);
}

static int connect_to(const char *path)
{
    struct sockaddr_un address = {AF_UNIX};
    struct timeval patience = {PATIENCE_S};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return -1;
    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) == 0 &&
        connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
        return fd;
    close(fd);
    return -1;
}

bool vt_channel_open(const char *options)
{
    bool opened = false;

    pthread_mutex_lock(&channel.lock);
    if (channel.fd >= 0 && poll(&(struct pollfd){channel.fd, POLLRDHUP}, 1, 0) > 0)
        disconnect();
    if (channel.fd < 0 && options && *options) {
        __atomic_store_n(&channel.fd, connect_to(options), __ATOMIC_RELAXED);
        opened = channel.fd >= 0;
    }
    pthread_mutex_unlock(&channel.lock);
    return opened;
}

bool vt_channel_is_open(void)
{
    return __atomic_load_n(&channel.fd, __ATOMIC_RELAXED) >= 0;
}

bool vt_message_begin(struct vt_message *message, enum vt_java_record_kind kind, const void *fixed,
                      size_t fixed_size)
{
    message->out = vt_channel_is_open() ? open_memstream(&message->bytes, &message->size) : NULL;
    if (!message->out)
        return false;
    fwrite(&(struct header){kind, fixed_size}, sizeof(struct header), 1, message->out);
    fwrite(fixed, fixed_size, 1, message->out);
    return true;
}

void vt_message_add_text(struct vt_message *message, const char *text)
{
    fputs(text ? text : "", message->out);
    fputc('\0', message->out);
}

static void send_all(const char *bytes, size_t size)
{
    pthread_mutex_lock(&channel.lock);
    while (size && channel.fd >= 0) {
        ssize_t sent = TEMP_FAILURE_RETRY(send(channel.fd, bytes, size, MSG_NOSIGNAL));

        if (sent <= 0) {
            disconnect();
        } else {
            bytes += sent;
            size -= sent;
        }
    }
    pthread_mutex_unlock(&channel.lock);
}

void vt_message_send(struct vt_message *message)
{
    bool whole = !ferror(message->out);

    if (fclose(message->out) == 0 && whole && message->size <= VT_JAVA_MAX_RECORD) {
        struct header *header = (struct header *)message->bytes;

        header->tail_size = message->size - sizeof(*header) - header->fixed_size;
        send_all(message->bytes, message->size);
    }
    free(message->bytes);
}

void vt_send_text(enum vt_java_record_kind kind, const void *fixed, size_t fixed_size,
                  const char *text)
{
    struct vt_message message;

    if (!vt_message_begin(&message, kind, fixed, fixed_size))
        return;
    fputs(text ? text : "", message.out);
    vt_message_send(&message);
}

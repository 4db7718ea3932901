/* Prints, in nanoseconds, each time that vtrace held a thread up in a recording. Usage: stalls FILE
 */
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "lib/recording/events.h"
#include "lib/recording/reader.h"

int main(int argc, char **argv)
{
    GError *error = NULL;
    struct vt_reader *reader =
        vt_reader_new(open(argv[argc - 1], O_RDONLY), argv[argc - 1], &error);
    size_t count = 0;
    const struct vt_chunk *chunks = reader ? vt_reader_chunks(reader, &count) : NULL;

    for (size_t i = 0; i < count && !error; i++) {
        g_autofree uint8_t *bytes = g_malloc(chunks[i].header.size);
        struct vt_cursor events = vt_cursor(bytes, chunks[i].header.size);

        if (chunks[i].header.kind != VT_CHUNK_EVENTS ||
            !vt_reader_load(reader, &chunks[i], bytes, &error))
            continue;
        for (struct vt_event event = {0}; vt_event_next(&events, &event);)
            if (event.kind == VT_EVENT_STALL)
                printf("%" PRIu64 "\n", vt_cursor_varint(&event.body));
    }
    if (error)
        errx(1, "%s", error->message);
    return 0;
}

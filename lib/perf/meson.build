sources += files('buffer.c', 'converter.c', 'frames.c', 'layout.c', 'stream.c', 'sync.c', 'tasks.c')

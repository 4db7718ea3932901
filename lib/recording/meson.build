sources += files('events.c', 'memory.c', 'reader.c', 'records.c', 'wide.c', 'writer.c')
deps += [dependency('libzstd'), dependency('zlib')]

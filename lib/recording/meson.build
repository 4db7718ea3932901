sources += files('events.c', 'reader.c', 'records.c', 'writer.c')
deps += [dependency('libzstd'), dependency('zlib')]

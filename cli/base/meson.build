sources += files('options.c', 'out.c', 'progress.c')

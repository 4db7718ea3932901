sources += files('file.c', 'options.c', 'out.c', 'progress.c')

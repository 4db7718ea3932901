sources += files('background.c', 'error.c', 'io.c', 'text.c', 'units.c')

sources += files('background.c', 'error.c', 'io.c', 'rights.c', 'text.c', 'units.c')

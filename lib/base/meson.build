sources += files('error.c', 'io.c', 'text.c', 'units.c')

sources += files('field.c', 'site.c')

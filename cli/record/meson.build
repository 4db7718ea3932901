sources += files('arguments.c', 'record.c')
commands += 'record'

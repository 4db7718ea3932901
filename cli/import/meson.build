sources += files('import.c')
commands += 'import'

sources += files('changes.c', 'diff.c', 'saved.c', 'text.c')
commands += 'diff'

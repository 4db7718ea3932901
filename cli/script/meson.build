sources += files('bytecodes.c', 'calls.c', 'code.c', 'listing.c', 'script.c')
commands += 'script'

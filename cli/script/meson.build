sources += files('calls.c', 'code.c', 'listing.c', 'script.c')
commands += 'script'

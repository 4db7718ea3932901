sources += files('calls.c', 'counts.c', 'functions.c', 'histogram.c', 'lines.c', 'parts.c', 'paths.c',
                 'place.c', 'timeline.c', 'tree.c', 'waits.c')
deps += dependency('libseccomp', include_type: 'system')

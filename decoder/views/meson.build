sources += files('calls.c', 'counts.c', 'functions.c', 'histogram.c', 'lines.c', 'parts.c', 'paths.c',
                 'place.c', 'timeline.c', 'tree.c', 'waits.c')
deps += dependency('libseccomp', include_type: 'system')
deps += declare_dependency(compile_args: ['-D=_in_decoder','-Dvt_pages_free=vt_pages_free_in_decoder','-Dvt_pages_new=vt_pages_new_in_decoder','-Dvt_space_free=vt_space_free_in_decoder','-Dvt_space_new=vt_space_new_in_decoder'])

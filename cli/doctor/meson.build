sources += files('doctor.c', 'known_path.c', 'self_test.c')
deps += declare_dependency(link_args: '-Wl,--export-dynamic-symbol=vt_known_*')
commands += 'doctor'

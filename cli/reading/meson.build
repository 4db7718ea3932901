sources += files('assembly.c', 'costs.c', 'options.c', 'quality.c', 'reading.c', 'route.c',
                 'source.c')
deps += dependency('capstone', include_type: 'system')

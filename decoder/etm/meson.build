sources += files('elements.c', 'opencsd.c', 'packets.c', 'reference.c', 'walk.c')
deps += cc.find_library('opencsd_c_api')

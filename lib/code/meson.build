sources += files('aarch64.c', 'x86.c')
deps += cc.find_library('Zydis')

sources += files('x86.c')
deps += cc.find_library('Zydis')

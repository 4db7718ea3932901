sources += files('aarch64.c', 'graph.c', 'isa.c', 'operands.c', 'x86.c')
deps += cc.find_library('Zydis')

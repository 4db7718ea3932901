sources += files('class.c', 'opcodes.c')
deps += subproject('agent').get_variable('agent_format_dep')

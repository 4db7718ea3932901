sources += files('agent.c', 'copies.c', 'hotspot.c', 'jvm.c', 'values.c')
deps += subproject('agent').get_variable('agent_dep')

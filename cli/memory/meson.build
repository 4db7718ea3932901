sources += files('common.c', 'loads.c', 'memory.c', 'waste.c')
views += ['waste', 'memory']

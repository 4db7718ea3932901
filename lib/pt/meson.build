sources += files('packets.c')

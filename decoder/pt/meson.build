sources += files('clean.c', 'memo.c', 'packet.c', 'pt.c', 'walk.c')

if on_x86
  sources += files('reference.c')
  deps += cc.find_library('ipt')
endif

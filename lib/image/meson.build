sources += files(
  'cfi.c', 'companions.c', 'contents.c', 'data.c', 'debug_info.c', 'eh_frame.c', 'extents.c',
  'functions.c', 'go.c', 'headers.c', 'image.c', 'lines.c', 'linked.c', 'names.c', 'plt.c', 'recorded.c', 'sources.c',
  'store.c', 'symbols.c', 'unpack.c', 'unwind.c')
deps += [dependency('libdw'), dependency('libelf'), dependency('libdeflate'), cc.find_library('iberty')]

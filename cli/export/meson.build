sources += files('autofdo.c', 'bolt.c', 'callgrind.c', 'export.c', 'folded.c', 'lcov.c', 'perf.c',
                 'perf_file.c', 'perfetto.c', 'pprof.c', 'pt.c', 'raw.c')
foreach name : ['perfetto', 'pprof']
  sources += custom_target(
    input: name + '.proto',
    output: [name + '.pb-c.c', name + '.pb-c.h'],
    command: [find_program('protoc-c', native: true), '--proto_path=@CURRENT_SOURCE_DIR@',
              '--c_out=@OUTDIR@', '@INPUT@'])
endforeach
deps += dependency('libprotobuf-c', include_type: 'system')
commands += 'export'

sources += files('annotate.c', 'branches.c', 'calls.c', 'functions.c', 'lines.c', 'loops.c', 'mix.c',
                 'paths.c', 'report.c', 'summary.c', 'tree.c', 'waits.c')
commands += 'report'
views += ['summary', 'functions', 'tree', 'paths', 'calls', 'waits', 'annotate', 'loops', 'branches',
          'lines', 'inlined', 'mix', 'threads', 'gaps']

sources += files('forecast.c', 'report.c', 'rows.c', 'watch.c')
commands += 'watch'
views += 'metrics'

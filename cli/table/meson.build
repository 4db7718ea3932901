sources += files('csv.c', 'json.c', 'row.c', 'table.c', 'text.c')

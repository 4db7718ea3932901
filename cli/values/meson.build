sources += files('itinerary.c', 'list.c', 'profile.c', 'rows.c', 'values.c', 'why.c')
commands += 'list'
views += ['values', 'why']

sources += files('itinerary.c', 'list.c', 'profile.c', 'rows.c', 'values.c', 'why.c', 'why_text.c')
commands += 'list'
views += ['values', 'why']

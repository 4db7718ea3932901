sources += files('detail.c', 'html.c')

foreach name, inputs : {
  'vt_page_html': ['page/page.html'],
  'vt_page_style': ['page/page.css'],
  'vt_page_script': ['page/common.js', 'page/canvas.js', 'page/flame.js', 'page/timeline.js',
                     'page/paths.js', 'page/overview.js', 'page/main.js'],
}
  sources += custom_target(input: inputs, output: name + '.c', capture: true,
                           command: [embed, name, '@INPUT@'])
endforeach

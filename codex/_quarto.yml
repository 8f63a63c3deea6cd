# The site's fixed settings. build.py adds the pages and the sidebar.
project:
  type: website
website:
  title: lkmnd codex
  search: false
  page-navigation: true
format:
  html:
    toc: false
    fontsize: 16px
    grid:
      body-width: 900px
      margin-width: 0px
    css: elements.css
    html-math-method: plain
    header-includes: '<link rel="icon" href="data:,">'

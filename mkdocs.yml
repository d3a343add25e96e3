site_name: voxwave
site_dir: build/site
# So that the built pages also open straight from the disk.
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - install.md
  - recipes.md
  - command-line.md
  - Commands:
      - affine.md
      - align.md
      - calc.md
      - chain.md
      - compare.md
      - convert.md
      - deconvolve.md
      - doctor.md
      - fft.md
      - filter.md
      - peaks.md
      - info.md
      - interp.md
      - label.md
      - log.md
      - median.md
      - morph.md
      - reduce.md
      - smooth.md
      - spmv.md
      - solve.md
      - eigen.md
      - spots.md
      - warm.md
  - Topics:
      - formats.md
      - tiff.md
      - instruments.md
      - tables.md
      - values.md
      - preview.md
      - scaling.md
      - limits.md
      - library.md
      - conventions.md
      - performance.md
      - architecture.md

# `make docs` gathers the README, docs/ and examples/ in docs_dir, so that links work as in a clone.
site_name: gpuimb
docs_dir: build/pages
site_dir: build/site
use_directory_urls: false
theme: { name: readthedocs, highlightjs: false }
strict: true
validation: { omitted_files: warn, unrecognized_links: warn, anchors: warn }
exclude_docs: docs/*.py
nav:
  - README.md
  - docs/migrating.md
  - docs/samplers.md
  - docs/data.md
  - docs/models.md
  - docs/targets.md
  - docs/scale.md
  - docs/gpu.md
  - docs/performance.md
  - docs/wksmote.md
  - docs/extending.md
  - docs/exactness.md
  - docs/architecture.md
  - docs/api.md

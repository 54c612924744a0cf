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
  - Guides:
      - docs/guides/fraud.md
      - docs/guides/patients.md
      - docs/guides/billion-rows.md
      - docs/guides/rapids.md
      - docs/guides/training-loop.md
  - Reference:
      - docs/migrating.md
      - docs/samplers.md
      - docs/data.md
      - docs/other-y.md
      - docs/comparing.md
      - docs/decisions.md
      - docs/pipelines.md
      - docs/ensembles.md
      - docs/metrics.md
      - docs/scale.md
      - docs/gpu.md
      - docs/extending.md
      - docs/api.md
  - Evidence:
      - docs/evidence.md
      - docs/performance.md
      - docs/wksmote.md
      - docs/exactness.md
  - docs/architecture.md
  - CHANGELOG.md

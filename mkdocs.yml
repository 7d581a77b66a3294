site_name: seqrisk
site_dir: build/manual
strict: true
theme: {name: readthedocs, highlightjs: false}
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            inherited_members: true
            docstring_options: {warn_unknown_params: true, warn_missing_types: false}

nav:
  - Home: index.md
  - Check a tagger:
      - A CRF: tutorial-crf.md
      - spaCy, transformers, stored spans: tutorial-documents.md
      - No labels at all: chains.md
      - trust.md
      - report.md
      - labels.md
  - Get a better model:
      - From 150 labels: tutorial-labels.md
      - adaptation.md
      - production.md
  - Promise a recall:
      - From a CSV to masked text: recall.md
      - privacy.md
  - Evaluate an extractor: extractors.md
  - Watch it nightly: [monitoring.md, scale.md]
  - Taggers and text: [taggers.md, models.md, scikit-learn.md, formats.md, documents.md]
  - Methods: [judge.md, three-views.md]
  - Reference: [cli.md, api.md, reference.md, architecture.md]
  - Benchmarks:
      - Estimation: benchmarks/estimation.md
      - Adaptation: benchmarks/adaptation.md
      - Labels: benchmarks/labels.md
      - Monitoring: benchmarks/monitoring.md
      - Tensor method: benchmarks/tensor.md
      - Speed: benchmarks/speed.md

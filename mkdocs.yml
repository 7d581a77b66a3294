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
  - Start:
      - A CRF: tutorial-crf.md
      - spaCy, transformers, stored spans: tutorial-documents.md
      - Two prompts: extractors.md
      - No labels at all: tutorial-switching.md
      - trust.md
  - Taggers and text: [taggers.md, models.md, scikit-learn.md, formats.md, documents.md]
  - Acting on an estimate: [adaptation.md, production.md, labels.md, report.md, monitoring.md, privacy.md, scale.md]
  - Methods: [judge.md, chains.md, three-views.md]
  - Reference: [cli.md, api.md, reference.md, architecture.md]
  - Benchmarks:
      - Estimation: benchmarks/estimation.md
      - Adaptation: benchmarks/adaptation.md
      - Labels: benchmarks/labels.md
      - Monitoring: benchmarks/monitoring.md
      - Tensor method: benchmarks/tensor.md
      - Speed: benchmarks/speed.md

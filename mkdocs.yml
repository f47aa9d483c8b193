site_name: tdfe-xr
theme:
  name: material
  font: false
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warn_unknown_params: false
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - Getting started: index.md
  - The data model: data-model.md
  - The methods: methods.md
  - Error rates and power:
      - Two groups: validation.md
      - Donors and interactions: validation-designs.md
      - Components and cells: validation-components.md
      - Regions, genes and marks: validation-epigenomics.md
  - Tutorials:
      - A bulk RNA-seq experiment: tutorials/airway.md
      - Programmes in blood: tutorials/blood.md
      - Single cells: tutorials/single-cells.md
      - Methylated regions: tutorials/methylation.md
  - Guides:
      - Which design is mine?: designs.md
      - Expression: expression.md
      - Several contrasts: contrasts.md
      - Programmes without labels: components.md
      - Reading tables: reading.md
      - Methylation: methylation.md
      - Histone marks: histones.md
      - Single cells and scanpy: scanpy.md
      - Several layers: multi-omics.md
      - Larger than memory: out-of-core.md
      - Plots: plots.md
      - Reports and workbooks: report.md
      - The command: command-line.md
  - Coming from DESeq2 or limma: deseq2-limma.md
  - Coming from TDbasedUFE: tdbasedufe.md
  - The paper's results: paper.md
  - Benchmarks: benchmarks.md
  - API reference: api.md
  - Architecture and contributing: contributing.md

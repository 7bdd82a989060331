site_name: daskops
site_description: Variable-length rows from Parquet and Arrow as Dask arrays
nav:
  - Recipes: index.md
  - From other libraries: other-libraries.md
  - Guide:
      - Tables: tables.md
      - Ragged rows: ragged.md
      - TensorFlow's ops: ops.md
      - Within rows: within-rows.md
      - Sorting, shuffling and grouping: moving-rows.md
      - Feeding a model: feeding.md
      - Looking at data: looking.md
      - Reading and writing files: files.md
      - Pipelines that run every day: pipelines.md
      - Signals and plain arrays: arrays.md
      - The command: command.md
      - Clusters: clusters.md
  - Reference:
      - API: api.md
      - Output formats: formats.md
      - Limits and settings: limits.md
      - Performance: performance.md
  - For maintainers:
      - Architecture: architecture.md
      - The Parquet decoder: decoder.md
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
            filters: ["!^_"]
            inherited_members: true

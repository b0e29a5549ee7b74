site_name: klncc
site_description: Conditional logistic and Cox models that borrow strength
site_dir: build/site
strict: true
use_directory_urls: false
hooks: [scripts/mkdocs_hooks.py]
watch: [README.md, CHANGELOG.md, python]
extra_css: [site.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # The site fetches nothing from other hosts.
  palette: { primary: blue grey, accent: indigo }
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

# The hooks add the pages that lie outside docs/, and a page for each public name.
nav:
  - Overview: index.md
  - Using klncc:
      - tutorial.md
      - choosing.md
      - parent-cohort.md
      - data.md
      - formulas.md
      - scans.md
      - plots.md
      - saving.md
      - r.md
      - sklearn.md
      - limits.md
  - Writing the paper:
      - reporting.md
      - validating.md
      - imputation.md
      - export.md
      - competing.md
      - case-biomarker.md
      - case-risk-model.md
  - Methods:
      - What a fit minimises: methods.md
      - Inference and absolute risk: inference.md
      - Tuning and selection: tuning.md
  - Evidence:
      - validation.md
      - simulations.md
      - speed.md
  - Project:
      - architecture.md
      - CHANGELOG.md
  - Reference:
      - Index: api.md

not_in_nav: |
  /LICENSE.md
  /examples/
  /python/

markdown_extensions:
  - toc: { permalink: true }
  - pymdownx.arithmatex: { generic: true, preview: false, inline_syntax: [dollar] }
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  # Splitting names at dots and brackets lets "predict_risk" find fit.predict_risk(...).
  - search: { separator: '[\s\-.,()=]+' }
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false # Reading the source needs neither the core nor R.
            docstring_style: numpy
            docstring_section_style: list
            extensions: [scripts/docstring_layout.py]
            filters: ["!^_"]
            heading_level: 1
            inherited_members: true
            line_length: 80
            members_order: source
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false

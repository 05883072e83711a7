# Runs after the root template, since the plugin is built from the generated options.
version: v2
plugins:
  - local: [go, run, ./internal/tool/gen]
    out: .
    strategy: all

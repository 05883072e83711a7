version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
  # The job tools, and the page tools, each answer with one message, so that they cannot drift apart.
  ignore_only:
    RPC_REQUEST_RESPONSE_UNIQUE:
      - proto/paddock/v1/browser.proto
      - proto/paddock/v1/job.proto
    RPC_RESPONSE_STANDARD_NAME:
      - proto/paddock/v1/browser.proto
      - proto/paddock/v1/job.proto

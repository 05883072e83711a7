version: "2"
run:
  tests: true
  build-tags: [release, conformance, soak]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - gosec
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - thelper
    - unconvert
    - unparam
    - usetesting
  settings:
    errcheck:
      # Closing what was only read has no error worth a line. Writes are checked by Sync.
      exclude-functions:
        - (*os.File).Close
        - (*os.Root).Close
        - (io.Closer).Close
        - (io.ReadCloser).Close
        - (net.Conn).Close
        - (*net.conn).Close
        - (*net.TCPListener).Close
        - (paddock/internal/gateway/handover.Socket).Close
        - (*paddock/internal/executor/egress.accepted).Close
        - (*paddock/internal/executor/egress.link).Close
        - (net.Listener).Close
        - (*io.PipeReader).Close
        - (*io.PipeWriter).Close
        - golang.org/x/sys/unix.Close
        # Only on macOS does it return an error, which is always nil.
        - syscall.Sync
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    gosec:
      excludes:
        - G104 # errcheck covers it.
        - G115 # Descriptors, sizes and process ids change integer type at every system call.
        - G204 # Running commands is the product.
        - G304 # So is opening files by name.
        - G702 # The same two, found by taint analysis.
        - G703
        - G710 # OAuth redirects by design, and this check's findings vary from run to run.
    misspell:
      mode: restricted
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict
    rules:
      # Fixtures need ordinary modes, seeded randomness, made-up secrets and servers that echo.
      - path: _test\.go$
        linters: [gosec]
        text: G(101|122|301|302|306|404|705)
      # That function is the body of a subtest. As a helper, it would hide the line that fails.
      - source: runningAndStopped\(t, func
        linters: [thelper]
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [paddock]

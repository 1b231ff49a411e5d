version: "2"

run:
  build-tags: [rigs, audittable, soak]
  timeout: 20m

linters:
  default: standard
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      # Closing what was only read, or tidying up after another error.
      exclude-functions:
        - golang.org/x/sys/unix.Close
        - syscall.Close
    gocritic:
      disabled-checks: [ifElseChain]
    misspell:
      ignore-rules: [rela] # a kind of ELF relocation
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: increment-decrement
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-declaration
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests misspell keys on purpose, and their connections end with them.
      - path: _test\.go
        linters: [bodyclose, misspell]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

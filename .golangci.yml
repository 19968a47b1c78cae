version: "2"

linters:
  enable:
    - bodyclose
    - depguard
    - errorlint
    - gocritic
    - gosec
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    depguard:
      rules:
        dialects stay below the backend:
          files: ["**/api/**", "**/translate/**", "**/middleware/**", "**/internal/produce/**", "**/internal/consume/**"]
          deny:
            - pkg: iggy-gateway/internal/wire
            - pkg: iggy-gateway/internal/sandbox
    gosec:
      excludes:
        - G115 # A codec converts between integer widths on every line.
        - G404 # Ids and turns need no secrecy; whatever does uses crypto/rand.
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
      - common-false-positives
    rules:
      - path: (_test\.go|^tests/)
        linters: [gosec, usestdlibvars]

formatters:
  enable:
    - gofmt

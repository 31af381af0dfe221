AllCops:
  TargetRubyVersion: 3.1
  NewCops: disable
  SuggestExtensions: false
  Exclude: [build*/**/*]

# The cases are small scripts that use odd corners of the language on purpose.
Style:
  Exclude: [tests/**/*]
Style/Documentation:
  Exclude: [tests/**/*]
Metrics:
  Exclude: [tests/cases/*]
Naming:
  Exclude: [tests/cases/*]

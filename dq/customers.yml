# yaml-language-server: $schema=../schemas/suite.json
expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: email}
  - type: expect_column_values_to_match_regex
    kwargs: {column: email, regex: '^[^@ ]+@[^@ ]+$'}
  - type: expect_column_values_to_be_in_set
    kwargs: {column: tier, value_set: [new, regular, loyal]}
    severity: warning

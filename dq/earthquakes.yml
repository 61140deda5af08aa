# yaml-language-server: $schema=../schemas/suite.json
expectations:
  - type: expect_column_values_to_be_between
    kwargs: {column: latitude, min_value: -90, max_value: 90}
  - type: expect_column_values_to_be_between
    kwargs: {column: longitude, min_value: -180, max_value: 180}
  - type: expect_column_values_to_be_between
    kwargs: {column: magnitude, min_value: -3, max_value: 10}
    severity: warning

# yaml-language-server: $schema=../schemas/suite.json
expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: customer_id}
  - type: expect_column_values_to_not_be_null
    kwargs: {column: amount}
  - type: expect_column_values_to_be_between
    kwargs: {column: amount, min_value: 0}
  # A new status is worth a look, but no reason to hold the orders back.
  - type: expect_column_values_to_be_in_set
    kwargs: {column: status, value_set: [placed, paid, shipped, delivered, completed, refunded]}
    severity: warning

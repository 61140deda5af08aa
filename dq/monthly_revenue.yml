expectations:
  - type: expect_column_values_to_not_be_null
    kwargs: {column: month}
    description: An order with no date belongs to no month.
  - type: expect_column_values_to_be_between
    kwargs: {column: revenue, min_value: 0}

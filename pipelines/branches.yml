# yaml-language-server: $schema=../schemas/pipeline.json
description: Daily sales reports, which five branch offices each drop at no fixed time.
owner: data-platform
schedule: "0 * * * *"
sla: 50m
freshness: 3h

source:
  type: files
  pattern: branches/*.csv
  wait: 20m
  expect: {names: [berlin, london, lyon, madrid, oslo], by: "0 18 * * *"}

table:
  name: shop.branch_sales
  mode: replace
  key: [branch, day, product]
  columns:
    branch: text
    day: date
    product: text
    units: {type: integer, required: true}
    revenue: {type: "numeric(12,2)", required: true}

# yaml-language-server: $schema=../schemas/pipeline.json
description: Customers of the sample shop.
owner: data-platform
schedule: "30 */6 * * *"
sla: 30m
freshness: 13h

source:
  type: http
  connection: shop_api
  path: /v1/customers
  auth: {type: bearer}
  records: data.items
  pagination: {type: page, param: page, size: 1000, size_param: per_page, total_path: meta.total}
  incremental: {column: updated_at, since_param: updated_since, until_param: updated_before, lookback: 10m}

table:
  name: shop.customers
  mode: merge
  key: [id]
  columns:
    id: bigint
    name: text
    email: text
    tier: text
    city: {type: text, from: address.city}
    country: {type: text, from: address.country}
    joined_at: timestamptz
    updated_at: timestamptz

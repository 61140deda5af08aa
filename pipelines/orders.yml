# yaml-language-server: $schema=../schemas/pipeline.json
description: Orders from the sample shop, each in its latest state.
owner: data-platform
schedule: "0 * * * *"
sla: 30m
freshness: 3h

source:
  type: http
  connection: shop_api
  path: /v1/orders
  auth: {type: bearer}
  records: data.items
  pagination: {type: page, param: page, size: 1000, size_param: per_page, total_path: meta.total}
  incremental: {column: updated_at, since_param: updated_since, until_param: updated_before, lookback: 10m}

table:
  name: shop.orders
  mode: merge
  key: [id]
  columns:
    id: bigint
    customer_id: bigint
    status: text
    amount: numeric(18,2)
    currency: text
    channel: text
    city: {type: text, from: address.city}
    country: {type: text, from: address.country}
    tags: jsonb
    placed_at: timestamptz
    updated_at: timestamptz

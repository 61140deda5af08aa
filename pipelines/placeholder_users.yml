# yaml-language-server: $schema=../schemas/pipeline.json
description: Users from JSONPlaceholder, a public API of made-up data.
owner: data-platform

source:
  type: http
  url: https://jsonplaceholder.typicode.com/users

table:
  name: placeholder.users
  mode: merge
  key: [id]
  columns:
    id: integer
    name: text
    email: text
    city: {type: text, from: address.city}
    # The API sends these two numbers as strings.
    latitude: {type: numeric, from: address.geo.lat}
    longitude: {type: numeric, from: address.geo.lng}
    company: jsonb

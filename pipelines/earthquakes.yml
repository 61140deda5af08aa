# yaml-language-server: $schema=../schemas/pipeline.json
description: Earthquakes from the U.S. Geological Survey's feed of the past week. Older ones stay in the table.
owner: data-platform

source:
  type: http
  url: https://earthquake.usgs.gov/earthquakes/feed/v1.0/summary/all_week.geojson
  records: features

table:
  name: usgs.earthquakes
  mode: merge
  key: [id]
  columns:
    id: text
    kind: {type: text, from: properties.type}
    magnitude: {type: numeric, from: properties.mag}
    place: {type: text, from: properties.place}
    felt_reports: {type: integer, from: properties.felt}
    status: {type: text, from: properties.status}
    longitude: {type: double precision, from: "geometry.coordinates[0]"}
    latitude: {type: double precision, from: "geometry.coordinates[1]"}
    depth_km: {type: double precision, from: "geometry.coordinates[2]"}
    occurred_at: {type: timestamptz, from: properties.time, format: epoch_ms}
    updated_at: {type: timestamptz, from: properties.updated, format: epoch_ms}

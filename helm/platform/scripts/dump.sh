#!/usr/bin/env bash
# Dumps each database in DATABASES to <the folder given>/<now>/<database>.dump.
set -euo pipefail

folder=$1/$(date -u +%Y%m%dT%H%M%SZ)
mkdir -p "$folder"
for database in ${DATABASES:-airflow warehouse}; do
  # A load drops its copy of the batch when it ends, and would have to wait for a dump that held it.
  pg_dump --format=custom --exclude-table='tidegate.incoming_*' --file="$folder/$database.dump" "$database"
done

#!/usr/bin/env bash
# Restores the dump given beside DATABASE, then swaps the names. A bad dump changes nothing, and nothing is deleted.
set -euo pipefail

export PGOPTIONS=--client_min_messages=error
dump=$1
fresh=${DATABASE}_restoring
old=${DATABASE}_before_$(date -u +%Y%m%d_%H%M%S)
sql() { psql --no-psqlrc --quiet --tuples-only --no-align --set=ON_ERROR_STOP=1 --dbname=postgres "$@"; }

# A database's owner and grants are restored only with --create, which would take the name that is in use.
pg_restore --create --list "$dump" | grep ' ACL - DATABASE ' >"$dump.list"
rights=$(pg_restore --create --use-list="$dump.list" --file=- "$dump" |
  grep -E "^(ALTER DATABASE $DATABASE OWNER|(GRANT|REVOKE) .* ON DATABASE $DATABASE) " |
  sed "s/DATABASE $DATABASE /DATABASE $fresh /")

sql --command="DROP DATABASE IF EXISTS $fresh WITH (FORCE)" --command="CREATE DATABASE $fresh TEMPLATE template0"
sql --command="$rights"
pg_restore --single-transaction --dbname="$fresh" "$dump"
sql --dbname="$fresh" --command=ANALYZE

swap="ALTER DATABASE $fresh RENAME TO $DATABASE"
exists=$(sql --command="SELECT 1 FROM pg_database WHERE datname = '$DATABASE'")
if [[ $exists ]]; then
  trap 'sql --command="ALTER DATABASE $DATABASE ALLOW_CONNECTIONS true"' EXIT
  sql --command="ALTER DATABASE $DATABASE ALLOW_CONNECTIONS false"
  sql --output=/dev/null --command="SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity
    WHERE datname = '$DATABASE' AND usename IS NOT NULL"
  # One transaction.
  sql --command="ALTER DATABASE $DATABASE RENAME TO $old; $swap; ALTER DATABASE $old ALLOW_CONNECTIONS true"
  echo "Restored $DATABASE. What it held before is now the database $old: drop that when you are sure."
else
  sql --command="$swap"
  echo "Restored $DATABASE."
fi

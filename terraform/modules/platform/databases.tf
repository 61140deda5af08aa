locals {
  databases = toset(["airflow", "warehouse"])
}

resource "random_password" "role" {
  for_each = local.databases

  length  = 32
  special = false
}

resource "postgresql_role" "owner" {
  for_each = local.databases

  name     = each.key
  login    = true
  password = random_password.role[each.key].result
}

resource "postgresql_database" "this" {
  for_each = local.databases

  name  = each.key
  owner = postgresql_role.owner[each.key].name
}

# Postgres lets every role connect to a new database.
resource "postgresql_grant" "nothing_to_public" {
  for_each = postgresql_database.this

  database    = each.value.name
  role        = "public"
  object_type = "database"
  privileges  = []
}

locals {
  s3 = { for key, value in var.s3 : key => value if value != null }

  connections = merge(var.connections, {
    warehouse = {
      conn_type = "postgres"
      host      = var.postgres.host
      port      = var.postgres.port
      schema    = postgresql_database.this["warehouse"].name
      login     = postgresql_role.owner["warehouse"].name
      password  = random_password.role["warehouse"].result
      extra     = { sslmode = var.postgres.sslmode }
    }
    lake = {
      conn_type = "aws"
      login     = var.s3_keys.lake.id
      password  = var.s3_keys.lake.secret
      extra     = merge(local.s3, { bucket_prefix = var.bucket_prefix })
    }
    task_logs = {
      conn_type = "aws"
      login     = var.s3_keys.logs.id
      password  = var.s3_keys.logs.secret
      extra     = local.s3
    }
  })
}

# One Secret each, so that a pod is given only the connections that it uses.
resource "kubernetes_secret_v1" "connection" {
  for_each = toset(nonsensitive(keys(local.connections)))

  metadata {
    name      = "airflow-conn-${replace(each.key, "_", "-")}"
    namespace = local.namespace
    labels    = local.labels
  }

  data = {
    "AIRFLOW_CONN_${upper(each.key)}" = jsonencode(merge({ conn_type = "http" }, local.connections[each.key]))
  }
}

# Made here and not by the chart, so that an upgrade changes no key and logs nobody out.
resource "random_bytes" "airflow" {
  for_each = toset(["fernet", "jwt", "session"])

  length = 32

  lifecycle {
    # Without its Fernet key, Airflow cannot read its own database or a backup of it.
    prevent_destroy = true
  }
}

resource "kubernetes_secret_v1" "airflow" {
  metadata {
    name      = "airflow-keys"
    namespace = local.namespace
    labels    = local.labels
  }

  data = {
    AIRFLOW__API__SECRET_KEY      = random_bytes.airflow["session"].hex
    AIRFLOW__API_AUTH__JWT_SECRET = random_bytes.airflow["jwt"].hex
    AIRFLOW__CORE__FERNET_KEY     = replace(replace(random_bytes.airflow["fernet"].base64, "+", "-"), "/", "_")
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN = format(
      "postgresql+psycopg://%s:%s@%s:%d/%s?%s",
      local.role["airflow"],
      random_password.role["airflow"].result,
      var.postgres.host,
      var.postgres.port,
      postgresql_database.this["airflow"].name,
      join("&", [for name, value in local.tls : "${name}=${value}"]),
    )
  }
}

resource "random_password" "admin" {
  length  = 24
  special = false
}

resource "kubernetes_secret_v1" "admin" {
  metadata {
    name      = "airflow-admin"
    namespace = local.namespace
    labels    = local.labels
  }

  data = {
    username = "admin"
    password = random_password.admin.result
  }
}

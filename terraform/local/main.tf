data "kubernetes_secret_v1" "stores" {
  metadata {
    name      = "stores-keys"
    namespace = "tidegate-stores"
  }
}

locals {
  keys = data.kubernetes_secret_v1.stores.data
}

module "platform" {
  source = "../modules/platform"

  postgres = { host = "postgres.tidegate-stores.svc.cluster.local", sslmode = "disable" }
  s3       = { endpoint_url = "http://minio.tidegate-stores.svc.cluster.local:9000" }

  s3_keys = {
    lake = { id = "lake", secret = local.keys["minio-lake-password"] }
    logs = { id = "logs", secret = local.keys["minio-logs-password"] }
  }

  connections = merge(
    { shop_api = { host = "http://shop.tidegate-stores.svc.cluster.local:8000", password = local.keys["shop-token"] } },
    var.connections,
  )
}

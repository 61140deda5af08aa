terraform {
  # `make kind-up` gives the path, under .tidegate/.
  backend "local" {}

  # The module pins the versions.
  required_providers {
    aws        = { source = "hashicorp/aws" }
    kubernetes = { source = "hashicorp/kubernetes" }
    postgresql = { source = "cyrilgdn/postgresql" }
  }
}

provider "kubernetes" {
  config_path    = var.kubeconfig
  config_context = var.kube_context
}

provider "postgresql" {
  host     = "127.0.0.1"
  port     = var.postgres_port
  username = "postgres"
  password = local.keys["postgres-password"]
  sslmode  = "disable"
}

# Without the skips and all three endpoints, the provider calls AWS.
provider "aws" {
  region     = "us-east-1"
  access_key = "root"
  secret_key = local.keys["minio-root-password"]

  s3_use_path_style           = true
  skip_credentials_validation = true
  skip_metadata_api_check     = true
  skip_requesting_account_id  = true

  endpoints {
    s3        = "http://127.0.0.1:${var.minio_port}"
    s3control = "http://127.0.0.1:${var.minio_port}"
    sts       = "http://127.0.0.1:${var.minio_port}"
  }
}

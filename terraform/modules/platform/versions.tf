terraform {
  required_version = ">= 1.10"

  required_providers {
    aws        = { source = "hashicorp/aws", version = "6.46.0" }
    kubernetes = { source = "hashicorp/kubernetes", version = "3.1.0" }
    postgresql = { source = "cyrilgdn/postgresql", version = "1.26.0" }
    random     = { source = "hashicorp/random", version = "3.9.0" }
  }
}

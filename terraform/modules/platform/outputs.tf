output "chart_values" {
  description = "The values of helm/platform that follow from what was created here."
  value = {
    bucketPrefix = var.bucket_prefix
    images       = { for secret in kubernetes_secret_v1.registry : "loginSecret" => secret.metadata[0].name }
  }
}

resource "kubernetes_namespace_v1" "this" {
  metadata {
    name = var.namespace
    labels = {
      "pod-security.kubernetes.io/enforce" = "restricted"
      "pod-security.kubernetes.io/warn"    = "restricted"
    }
  }
}

locals {
  namespace = kubernetes_namespace_v1.this.metadata[0].name
  labels    = { "app.kubernetes.io/managed-by" = "terraform" }
}

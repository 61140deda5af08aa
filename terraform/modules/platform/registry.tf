resource "kubernetes_secret_v1" "registry" {
  count = nonsensitive(var.registry_login == null) ? 0 : 1

  metadata {
    name      = "registry"
    namespace = local.namespace
    labels    = local.labels
  }

  type = "kubernetes.io/dockerconfigjson"
  data = {
    ".dockerconfigjson" = jsonencode({
      auths = {
        (var.registry_login.server) = {
          auth = base64encode("${var.registry_login.username}:${var.registry_login.password}")
        }
      }
    })
  }
}

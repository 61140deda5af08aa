# A Secret, because whoever knows the URL can hide the watchdog's death.
resource "kubernetes_secret_v1" "heartbeat" {
  count = nonsensitive(var.heartbeat_url == "") ? 0 : 1

  metadata {
    name      = "watchdog-heartbeat"
    namespace = local.namespace
    labels    = local.labels
  }

  data = {
    TIDEGATE_HEARTBEAT_URL = var.heartbeat_url
  }
}

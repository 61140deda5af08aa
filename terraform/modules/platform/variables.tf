variable "namespace" {
  description = "The namespace to create for helm/platform and its Secrets."
  type        = string
  default     = "tidegate"
}

variable "bucket_prefix" {
  description = "Buckets are named <prefix>-raw, -staged, -reports, -drop and -logs."
  type        = string
  default     = "tidegate"
}

variable "postgres" {
  description = "The Postgres server, as pods reach it."
  type = object({
    host    = string
    port    = optional(number, 5432)
    sslmode = optional(string, "require")
  })
}

variable "s3" {
  description = "The object store, as pods reach it. With no endpoint_url it is Amazon S3."
  type = object({
    endpoint_url = optional(string)
    region_name  = optional(string, "us-east-1")
  })
}

variable "s3_keys" {
  description = "The access key of the stages (lake), and that of Airflow's task logs (logs)."
  sensitive   = true
  type = object({
    lake = object({ id = string, secret = string })
    logs = object({ id = string, secret = string })
  })
}

variable "connections" {
  description = "Further Airflow connections by id, such as those of the sources."
  sensitive   = true
  default     = {}

  # A map of objects would turn a false in `extra` into "false", which Python takes for true.
  type = any

  validation {
    condition = alltrue([
      for fields in values(var.connections) :
      try(length(setsubtract(keys(fields), ["conn_type", "host", "port", "schema", "login", "password", "extra"])) == 0, false)
    ])
    error_message = "A connection is an object with some of these fields: conn_type, host, port, schema, login, password, extra."
  }

  validation {
    condition     = alltrue([for id in keys(var.connections) : can(regex("^[a-z]([a-z0-9_]*[a-z0-9])?$", id))])
    error_message = "A connection's id names its Secret: use lower-case letters, digits and inner underscores, as in shop_api."
  }

  validation {
    condition     = length(setintersection(keys(var.connections), ["warehouse", "lake", "task_logs"])) == 0
    error_message = "The ids warehouse, lake and task_logs belong to the platform. Choose another."
  }
}

variable "heartbeat_url" {
  description = "A URL that the watchdog requests each minute, so that an outside service notices its death."
  type        = string
  sensitive   = true
  default     = ""

  validation {
    condition     = can(regex("^(https?://.+)?$", var.heartbeat_url))
    error_message = "heartbeat_url must start with https:// or http://."
  }
}

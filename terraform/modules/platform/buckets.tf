resource "aws_s3_bucket" "this" {
  for_each = toset(["raw", "staged", "reports", "drop", "logs", "backups"])

  bucket = "${var.bucket_prefix}-${each.key}"

  lifecycle {
    prevent_destroy = true
  }
}

resource "aws_s3_bucket_versioning" "this" {
  for_each = aws_s3_bucket.this

  bucket = each.value.id
  versioning_configuration {
    status = "Enabled"
  }
}

locals {
  # A bucket has one policy and one set of lifecycle rules, so ours would replace a team's own.
  ruled_buckets = { for name, bucket in aws_s3_bucket.this : name => bucket if !contains(var.buckets_with_own_rules, name) }
  is_over_tls   = var.applied_over_tls && startswith(lower(coalesce(var.s3.endpoint_url, "https:")), "https:")
}

resource "aws_s3_bucket_policy" "tls_only" {
  for_each = { for name, bucket in local.ruled_buckets : name => bucket if local.is_over_tls }

  bucket = each.value.id
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Sid       = "TlsOnly"
      Effect    = "Deny"
      Principal = "*"
      Action    = "s3:*"
      Resource  = [each.value.arn, "${each.value.arn}/*"]
      Condition = { Bool = { "aws:SecureTransport" = "false" } }
    }]
  })

  lifecycle {
    precondition {
      condition     = each.value.policy == "" || try(jsondecode(each.value.policy).Statement[*].Sid == ["TlsOnly"], false)
      error_message = "The bucket ${each.value.bucket} has a policy of your own, which this one would replace. Add \"${each.key}\" to buckets_with_own_rules."
    }
  }
}

# Only on Amazon S3. MinIO removes stale uploads by itself, and the provider waits in vain for it to take this rule.
resource "aws_s3_bucket_lifecycle_configuration" "aborted_uploads" {
  for_each = { for name, bucket in local.ruled_buckets : name => bucket if var.s3.endpoint_url == null }

  bucket = each.value.id
  rule {
    id     = "aborted-uploads"
    status = "Enabled"
    filter {}
    # Longer than a backup may take.
    abort_incomplete_multipart_upload {
      days_after_initiation = 2
    }
  }

  lifecycle {
    precondition {
      condition     = alltrue([for rule in each.value.lifecycle_rule : rule.id == "aborted-uploads"])
      error_message = "The bucket ${each.value.bucket} has lifecycle rules of your own, which this one would replace. Add \"${each.key}\" to buckets_with_own_rules."
    }
  }
}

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

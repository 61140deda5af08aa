resource "aws_s3_bucket" "this" {
  for_each = toset(["raw", "staged", "reports", "drop", "logs"])

  bucket = "${var.bucket_prefix}-${each.key}"
}

resource "aws_s3_bucket_versioning" "this" {
  for_each = aws_s3_bucket.this

  bucket = each.value.id
  versioning_configuration {
    status = "Enabled"
  }
}

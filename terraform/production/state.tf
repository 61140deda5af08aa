# The state holds passwords. Create its bucket first, private and versioned.
terraform {
  backend "s3" {
    bucket       = "CHANGE-ME"
    region       = "us-east-1"
    key          = "tidegate/production.tfstate"
    encrypt      = true
    use_lockfile = true
  }
}

"""The platform on a local cluster: images, helm/stores, Terraform and helm/platform, in that order."""

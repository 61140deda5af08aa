name: Tools
description: Python, Helm and Terraform. GitHub's runners come with make, Docker, kind, kubectl, Postgres and Chromium.

inputs:
  python:
    description: Python's version. The default is that of the images.
    default: "3.13"

runs:
  using: composite
  steps:
    - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: ${{ inputs.python }}
    - uses: azure/setup-helm@9bc31f4ebc9c6b171d7bfbaa5d006ae7abdb4310 # v5.0.1
      with:
        version: v4.2.0
    - uses: hashicorp/setup-terraform@dfe3c3f87815947d99a8997f908cb6525fc44e9e # v4.0.1
      with:
        terraform_version: 1.15.5
        # The wrapper turns the exit code that means "changes" into success, which would hide drift.
        terraform_wrapper: false

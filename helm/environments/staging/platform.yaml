url: https://CHANGE-ME
ingress:
  enabled: true

egress:
  stores:
    # Postgres's subnet.
    - {to: [{ipBlock: {cidr: CHANGE-ME}}], ports: [{port: 5432}]}
    # The addresses of S3 and, for workload identity, of STS.
    - {to: [{ipBlock: {cidr: CHANGE-ME}}], ports: [{port: 443}]}

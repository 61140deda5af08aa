url: https://CHANGE-ME
ingress:
  enabled: true

apiServer: {replicas: 2}
scheduler: {replicas: 2}

egress:
  stores:
    # Postgres's subnet.
    - {to: [{ipBlock: {cidr: CHANGE-ME}}], ports: [{port: 5432}]}
    # The addresses of S3 and, for workload identity, of STS.
    - {to: [{ipBlock: {cidr: CHANGE-ME}}], ports: [{port: 443}]}

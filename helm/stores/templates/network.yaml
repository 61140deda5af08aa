apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: stores-deny-by-default
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: minio-users-out
spec:
  podSelector:
    matchLabels: {{- include "stores.labels" "minio-users" | nindent 6 }}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to:
        - podSelector:
            matchLabels: {{- include "stores.labels" "minio" | nindent 14 }}
      ports: [{port: 9000}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: minio-users-in
spec:
  podSelector:
    matchLabels: {{- include "stores.labels" "minio" | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "stores.labels" "minio-users" | nindent 14 }}
      ports: [{port: 9000}]

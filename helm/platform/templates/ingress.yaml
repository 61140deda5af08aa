{{- if .Values.ingress.enabled }}
{{- $url := urlParse .Values.url }}
{{- if ne $url.scheme "https" }}
{{- fail "With an Ingress, url must start with https://, or passwords would travel in the clear." }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: airflow
  labels: {{- include "platform.labels" "api-server" | nindent 4 }}
  {{- with .Values.ingress.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  tls:
    - hosts: [{{ quote $url.hostname }}]
      {{- with .Values.ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  rules:
    - host: {{ quote $url.hostname }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: airflow-api-server, port: {number: 8080}}
{{- end }}

# The Pipelines page reads both stores.
{{ include "platform.deployment" (dict "root" $ "name" "api-server" "values" .Values.apiServer "connections" (list "warehouse" "lake")) }}
          ports:
            - containerPort: 8080
          {{- $answers := "httpGet: {path: /api/v2/version, port: 8080}" }}
          startupProbe: { {{- $answers }}, periodSeconds: 3, timeoutSeconds: 5, failureThreshold: 100}
          readinessProbe: { {{- $answers }}, periodSeconds: 15, timeoutSeconds: 10}
          livenessProbe: { {{- $answers }}, periodSeconds: 30, timeoutSeconds: 10, failureThreshold: 5}
---
apiVersion: v1
kind: Service
metadata:
  name: airflow-api-server
  labels: {{- include "platform.labels" "api-server" | nindent 4 }}
spec:
  type: {{ empty .Values.service.nodePort | ternary "ClusterIP" "NodePort" }}
  selector: {{- include "platform.labels" "api-server" | nindent 4 }}
  ports:
    - port: 8080
      {{- with .Values.service.nodePort }}
      nodePort: {{ . }}
      {{- end }}

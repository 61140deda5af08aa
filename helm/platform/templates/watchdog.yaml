{{- if .Values.watchdog.enabled }}
# Outside Airflow, so that it can report Airflow's death.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: watchdog
  labels: {{- include "platform.labels" "watchdog" | nindent 4 }}
  annotations: {{- include "platform.lastWave" . | nindent 4 }}
spec:
  schedule: "* * * * *"
  # Said, so that suspending it by hand is drift, which a deploy takes back.
  suspend: false
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 1
  jobTemplate:
    spec:
      # The next minute's job is the retry.
      backoffLimit: 0
      activeDeadlineSeconds: 300
      template:
        metadata:
          {{- include "platform.podMetadata" (list $ "watchdog") | nindent 10 }}
        spec:
          {{- include "platform.jobPod" . | nindent 10 }}
          serviceAccountName: task
          containers:
            - name: watchdog
              command: [tidegate, watchdog]
              {{- include "platform.container" (list $ "etl" .Values.watchdog.resources) | nindent 14 }}
                - {name: TIDEGATE_AIRFLOW_URL, value: "http://airflow-api-server:8080"}
                - {name: TIDEGATE_UI_URL, value: {{ .Values.url | quote }}}
                - {name: TIDEGATE_WATCHDOG_PASSES, value: {{ .Values.watchdog.passes | quote }}}
              envFrom:
                - secretRef: {name: watchdog-heartbeat, optional: true}
                {{- include "platform.connections" (list "warehouse" "lake") | nindent 16 }}
                {{- include "platform.channels" . | nindent 16 }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: watchdog
spec:
  podSelector:
    matchLabels: {{- include "platform.labels" "watchdog" | nindent 6 }}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {{- include "platform.labels" "api-server" | nindent 14 }}
      ports: [{port: 8080}]
{{- end }}

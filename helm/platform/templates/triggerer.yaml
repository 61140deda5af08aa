# The alerts of a missed SLA are sent from here.
{{ include "platform.deployment" (dict "root" $ "name" "triggerer" "values" .Values.triggerer "connections" (concat (list "warehouse" "lake") .Values.alerts.connections)) }}
          startupProbe: {tcpSocket: {port: 8794}, periodSeconds: 3, failureThreshold: 100}
          {{- include "platform.heartbeatProbe" "TriggererJob" | nindent 10 }}

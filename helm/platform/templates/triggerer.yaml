{{ include "platform.deployment" (dict "root" $ "name" "triggerer" "values" .Values.triggerer) }}
          startupProbe: {tcpSocket: {port: 8794}, periodSeconds: 3, failureThreshold: 100}
          {{- include "platform.heartbeatProbe" "TriggererJob" | nindent 10 }}

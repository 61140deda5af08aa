{{ include "platform.deployment" (dict "root" $ "name" "dag-processor" "values" .Values.dagProcessor) }}
          {{- include "platform.heartbeatProbe" "DagProcessorJob" | nindent 10 }}

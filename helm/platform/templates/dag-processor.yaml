# A run's alerts are sent from here, by its DAG's callbacks.
{{ include "platform.deployment" (dict "root" $ "name" "dag-processor" "values" .Values.dagProcessor "connections" (concat (list "warehouse" "lake") .Values.alerts.connections)) }}
          {{- include "platform.heartbeatProbe" "DagProcessorJob" | nindent 10 }}

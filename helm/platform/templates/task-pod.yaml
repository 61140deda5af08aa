{{- /* The operator adds a stage's command and connections to this. */}}
{{- define "platform.taskPod" -}}
apiVersion: v1
kind: Pod
metadata:
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "platform.labels" "task" | nindent 4 }}
spec:
  {{- include "platform.pod" . | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  containers:
    - name: base
      {{- include "platform.container" (list $ "etl" .Values.tasks.resources) | nindent 6 }}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
  volumes:
    - {name: tmp, emptyDir: {}}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: task-pod
data:
  pod.yaml: |
    {{- include "platform.taskPod" . | nindent 4 }}

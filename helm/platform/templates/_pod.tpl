{{/* Takes a component's name. */}}
{{- define "platform.labels" -}}
app.kubernetes.io/name: tidegate
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* What every pod shares. */}}
{{- define "platform.pod" -}}
enableServiceLinks: false
{{- /* As process 1, Python would ignore SIGTERM and leave orphans unreaped. */}}
shareProcessNamespace: true
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* What every container shares. Takes (list $ image resources), where image is airflow or etl. */}}
{{- define "platform.container" -}}
{{- $images := (index . 0).Values.images -}}
image: {{ printf "%s:%s" (get $images (index . 1)) $images.tag | quote }}
imagePullPolicy: IfNotPresent
resources: {{- toYaml (index . 2) | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Entries of envFrom. Takes a list of connections' ids. */}}
{{- define "platform.connections" -}}
{{- range uniq . }}
- secretRef: {name: airflow-conn-{{ replace "_" "-" . }}}
{{- end }}
{{- end }}

{{/* Takes a component's name. */}}
{{- define "stores.labels" -}}
app.kubernetes.io/name: stores
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* What every pod shares. Takes the id of its user. */}}
{{- define "stores.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ . }}
  runAsGroup: {{ . }}
  fsGroup: {{ . }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* What every container shares. Takes a component's values. */}}
{{- define "stores.container" -}}
image: {{ .image | quote }}
imagePullPolicy: IfNotPresent
resources: {{- toYaml .resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes a probe's action, as YAML. */}}
{{- define "stores.probes" -}}
startupProbe: { {{- . }}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 150}
readinessProbe: { {{- . }}, periodSeconds: 15, timeoutSeconds: 10}
livenessProbe: { {{- . }}, periodSeconds: 30, timeoutSeconds: 10, failureThreshold: 5}
{{- end }}

{{/* A component's Service, and the rule that lets the platform reach it. Takes (list $ name port...). */}}
{{- define "stores.service" -}}
{{- $root := index . 0 }}{{ $name := index . 1 }}{{ $ports := slice . 2 -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "stores.labels" $name | nindent 4 }}
spec:
  selector: {{- include "stores.labels" $name | nindent 4 }}
  ports:
    {{- range $ports }}
    - {name: tcp-{{ . }}, port: {{ . }}}
    {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
spec:
  podSelector:
    matchLabels: {{- include "stores.labels" $name | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ $root.Values.platformNamespace | quote }}}
          podSelector:
            matchLabels: {app.kubernetes.io/name: tidegate}
      ports:
        {{- range $ports }}
        - port: {{ . }}
        {{- end }}
{{- end }}

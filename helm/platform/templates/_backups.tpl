{{/* An entry of initContainers, which puts the programs of images.postgres where scripts/backups.py finds them. */}}
{{- define "platform.postgresClient" -}}
- name: {{ .name | default "client" }}
  command: [bash, -c, {{ .Files.Get "scripts/client.sh" | toJson }}, client, /tmp/clients]
  {{- include "platform.container" (list $ "postgres" .Values.backup.resources) | nindent 2 }}
{{- end }}

{{/* Likewise, with a second client where the first may be too old to read what the default one has dumped. */}}
{{- define "platform.restoreClients" -}}
{{ include "platform.postgresClient" . }}
{{- if not (regexMatch "^[^@]*:(1[7-9]|[2-9][0-9])[^/@]*(@.*)?$" .Values.images.postgres) }}
{{- $values := deepCopy .Values }}
{{- $_ := set $values.images "postgres" .Values.images.postgres17 }}
{{ include "platform.postgresClient" (set (set (omit . "Values") "Values" $values) "name" "client-17") }}
{{- end }}
{{- end }}

{{/* A container that runs scripts/backups.py. Takes (list $ command secret), where secret logs in to Postgres. It ends
in `env`, and its pod needs the service account `backup`. */}}
{{- define "platform.backupsCommand" -}}
{{- $root := first . -}}
- name: {{ index . 1 }}
  command: [{{ include "platform.script" (list $root "backups") }}, {{ index . 1 }}, /tmp/clients]
  envFrom:
    - secretRef: {name: {{ index . 2 }}}
    {{- include "platform.connections" (list "backups") | nindent 4 }}
  {{- include "platform.container" (list $root "etl" $root.Values.backup.resources) | nindent 2 }}
{{- end }}

{{/* Takes a dict of root and perhaps databases, with spaces between them. The last line that it prints names the backup. */}}
{{- define "platform.dumpContainer" -}}
{{ include "platform.backupsCommand" (list .root "dump" "postgres-backup") }}
    {{- with .databases }}
    - {name: DATABASES, value: {{ quote . }}}
    {{- end }}
{{- end }}

{{/* A CronJob, up to its pod's containers. Takes (list $ name schedule). */}}
{{- define "platform.backupCronJob" -}}
{{- $root := first . }}{{ $name := index . 1 -}}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
  labels: {{- include "platform.labels" $name | nindent 4 }}
  annotations: {{- include "platform.lastWave" . | nindent 4 }}
spec:
  schedule: {{ last . | quote }}
  timeZone: Etc/UTC
  # Said, so that suspending it by hand is drift, which a deploy takes back.
  suspend: false
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  failedJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 2
      # One that hangs must not hold up the next night's.
      activeDeadlineSeconds: 72000
      template:
        metadata:
          {{- include "platform.podMetadata" (list $root $name) | nindent 10 }}
        spec:
          {{- /* No dump touches the disk, so /tmp holds only the clients. */}}
          {{- include "platform.jobPod" $root | replace "tmp, emptyDir: {}" "tmp, emptyDir: {sizeLimit: 1Gi}" | nindent 10 }}
          serviceAccountName: backup
{{- end }}

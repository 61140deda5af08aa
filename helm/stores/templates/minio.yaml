apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: minio
  labels: {{- include "stores.labels" "minio" | nindent 4 }}
spec:
  serviceName: minio
  replicas: 1
  selector:
    matchLabels: {{- include "stores.labels" "minio" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "stores.labels" "minio" | nindent 8 }}
    spec:
      {{- include "stores.pod" 10001 | nindent 6 }}
      containers:
        - name: minio
          {{- include "stores.container" .Values.minio | nindent 10 }}
          args: [server, /data, --console-address, ":9001"]
          env:
            - {name: HOME, value: /tmp}
            - {name: MINIO_UPDATE, value: "off"}
            - {name: MINIO_ROOT_USER, value: root}
            - name: MINIO_ROOT_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ .Values.keysSecret | quote }}, key: minio-root-password}
            {{- if .Values.minio.encryption }}
            - name: MINIO_KMS_SECRET_KEY
              valueFrom:
                secretKeyRef: {name: {{ .Values.keysSecret | quote }}, key: minio-kms-key}
            {{- end }}
          ports:
            - containerPort: 9000
          {{- include "stores.probes" "httpGet: {path: /minio/health/live, port: 9000}" | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ .Values.minio.storage | quote }}}
---
{{ include "stores.service" (list $ "minio" 9000) }}

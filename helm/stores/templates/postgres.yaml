apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
  labels: {{- include "stores.labels" "postgres" | nindent 4 }}
spec:
  serviceName: postgres
  replicas: 1
  selector:
    matchLabels: {{- include "stores.labels" "postgres" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "stores.labels" "postgres" | nindent 8 }}
    spec:
      {{- include "stores.pod" 999 | nindent 6 }}
      containers:
        - name: postgres
          {{- include "stores.container" .Values.postgres | nindent 10 }}
          args:
            - --max_connections=200
            {{- if .Values.postgres.tlsSecret }}
            - --ssl=on
            - --ssl_cert_file=/tls/tls.crt
            - --ssl_key_file=/tls/tls.key
            {{- end }}
          env:
            # Postgres must own its folder, and the volume's top belongs to root.
            - {name: PGDATA, value: /var/lib/postgresql/data/pgdata}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ .Values.keysSecret | quote }}, key: postgres-password}
          ports:
            - containerPort: 5432
          {{- /* Over TCP, because the server that runs during initialisation answers on the socket. */}}
          {{- include "stores.probes" "exec: {command: [pg_isready, --host, 127.0.0.1, --username, postgres]}" | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: socket, mountPath: /var/run/postgresql}
            - {name: shared-memory, mountPath: /dev/shm}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.postgres.tlsSecret }}
            - {name: tls, mountPath: /tls}
            {{- end }}
      volumes:
        {{- with .Values.postgres.tlsSecret }}
        # Postgres refuses a key that others can read. 288 is 0440.
        - {name: tls, secret: {secretName: {{ quote . }}, defaultMode: 288}}
        {{- end }}
        - {name: socket, emptyDir: {}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ .Values.postgres.storage | quote }}}
---
{{ include "stores.service" (list $ "postgres" 5432) }}

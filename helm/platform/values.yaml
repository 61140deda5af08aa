# The chart holds no password. It reads the Secrets that terraform/modules/platform creates.

images:
  airflow: tidegate-airflow
  etl: tidegate-etl
  # One tag names one whole version: code, pipelines and suites.
  tag: 0.1.0

# Where people open the UI.
url: http://127.0.0.1:8080

# Task logs go to <bucketPrefix>-logs.
bucketPrefix: tidegate

# The connections that every part of Airflow gets. A task pod gets those of its stage, whatever is listed here.
connections: [task_logs]

alerts:
  # The channels' connections, for the dag-processor, the triggerer and the watchdog. Add each one that a pipeline
  # names in `alerts.slack`. Each needs its Secret, so remove a channel that you do not use.
  connections: [slack, smtp_default]

# Airflow's own metrics, pushed to an OpenTelemetry collector by OTLP over HTTP. egress.metrics must lead there.
metrics:
  enabled: false
  endpoint: http://otel-collector.monitoring:4318

# Pods read Secrets only as they start. A new value restarts them.
secretsVersion: ""

# Airflow's settings, by section and key. They override those that the chart derives.
config:
  core:
    dags_are_paused_at_creation: false
    # The scheduler's memory limit allows about 250 MB for each running task.
    parallelism: 8
  dag_processor:
    # Files change only with the image, which restarts the processor.
    min_file_process_interval: 300

service:
  # Also publish the UI on this port of each node.
  nodePort: null

apiServer:
  replicas: 1
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {cpu: "2", memory: 1536Mi}

scheduler:
  replicas: 1
  resources:
    requests: {cpu: 200m, memory: 1Gi}
    limits: {cpu: "4", memory: 3Gi}

dagProcessor:
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 384Mi}
    limits: {cpu: "2", memory: 1Gi}

triggerer:
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 384Mi}
    limits: {cpu: "2", memory: 1Gi}

# Alerts on stale tables and on outages. It pings the URL in the Secret watchdog-heartbeat, if there is one.
watchdog:
  enabled: true
  # Checks in each minute.
  passes: 3
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {cpu: "1", memory: 512Mi}

setup:
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "2", memory: 1Gi}

tasks:
  resources:
    requests: {cpu: 100m, memory: 512Mi}
    limits: {cpu: "2", memory: 2Gi}

# NetworkPolicy egress rules. All other traffic out of the namespace is denied, except DNS.
egress:
  # From every pod of the platform.
  stores:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: tidegate-stores}
      ports: [{port: 5432}, {port: 9000}]
  # From the scheduler. The address differs between clusters: add `to` once you know yours.
  kubernetes:
    - ports: [{port: 443}, {port: 6443}, {port: 8443}]
  # From extract pods: HTTP and HTTPS to public addresses.
  publicSources:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 80}, {port: 443}]
  # From extract pods too: APIs inside your own network.
  privateSources: []
  # From the pods that send alerts: Slack, the heartbeat and mail submission, at public addresses.
  publicAlerts:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 443}, {port: 465}, {port: 587}]
  # From those pods too: a mail relay or a proxy inside your own network.
  privateAlerts: []
  # From Airflow, when metrics.enabled is true.
  metrics:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: 4318}]

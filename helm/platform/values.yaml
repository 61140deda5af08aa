# The chart holds no password. It reads the Secrets that terraform/modules/platform creates.

images:
  # Goes before the two names, as in ghcr.io/acme/data.
  registry: ""
  airflow: tidegate-airflow
  etl: tidegate-etl
  # One tag names one whole version: code, pipelines and suites.
  tag: unset
  # With these, the same images run wherever the tag is moved. A deploy takes them from the version.
  digests: {etl: "", airflow: ""}
  # For pg_dump and pg_restore. Keep it at the server's major version.
  postgres: postgres:17-trixie
  # Where that is older than 17, a restore also pulls this one, which reads the dumps that the default made.
  postgres17: postgres:17-trixie
  # The names of pull Secrets of your own.
  pullSecrets: []
  # The one that Terraform makes from TF_VAR_registry_login.
  loginSecret: ""

# For every pod, the tasks' too.
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
extraVolumes: []
# For every container. Extract pods get these too, so put no secret here that a source's pod should not hold.
extraEnv: []
extraVolumeMounts: []

# The annotations of each service account, for workload identity.
serviceAccounts:
  # The API server, dag-processor and triggerer.
  airflow: {}
  airflow-scheduler: {}
  # Task pods, the watchdog and the release's test.
  task: {}
  # The pods that erase keys.
  erase: {}
  # Backup and restore.
  backup: {}

# What `make smoke` runs.
smokePipeline: orders

# Where people open the UI.
url: http://127.0.0.1:8080

# Task logs go to <bucketPrefix>-logs. Outside `local`, a deploy takes it from Terraform.
bucketPrefix: tidegate

# The connections that every part of Airflow gets. A task pod gets those of its stage, whatever is listed here.
connections: [task_logs]

alerts:
  # The channels' connections, for the dag-processor, the triggerer and the watchdog. Add each one that a pipeline
  # names in `alerts.slack`. Each needs its Secret, so remove a channel that you do not use.
  connections: [slack, smtp_default]

# The tables' state for Prometheus, from the Service `exporter` on port 9464. The Ingress does not publish it.
monitoring:
  enabled: false
  # Who may reach that port, as the `from` of a NetworkPolicy.
  from:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # These two need the Prometheus Operator.
  serviceMonitor: false
  rules: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # For those three, since a Prometheus selects them by label.
  labels: {}
  resources:
    requests: {cpu: 10m, memory: 128Mi}
    limits: {cpu: "1", memory: 512Mi}

# Airflow's own metrics, pushed to an OpenTelemetry collector by OTLP over HTTP. egress.metrics must lead there.
metrics:
  enabled: false
  endpoint: http://otel-collector.monitoring:4318

# OpenLineage events, which are off until there is a URL. egress.lineage must lead there.
lineage:
  url: ""
  # Of the jobs. Give each environment its own, if they share a receiver.
  namespace: tidegate
  # A Secret of your own with OPENLINEAGE_API_KEY, if the receiver wants one.
  secret: ""

# Pods read Secrets only as they start. A new value restarts them. `make deploy` derives it from those that they use.
secretsVersion: ""

# Airflow's settings, by section and key. They override those that the chart derives.
config:
  core:
    dags_are_paused_at_creation: false
    # The scheduler's memory limit allows about 250 MB for each running task.
    parallelism: 8
  dag_processor:
    # Files change only with the image, which restarts the processor, or by `make kind-up`, which has them parsed.
    min_file_process_interval: 300
    # With a process to spare, Airflow drops a file from its queue while another process has it. The alert of a run
    # that ended just then would wait for the file's next parse.
    parsing_processes: 1
  scheduler:
    # Each task waits for the scheduler's next loop. Airflow's own is 1 second, which costs less CPU while idle.
    scheduler_idle_sleep_time: 0.3

service:
  # Also publish the UI on this port of each node.
  nodePort: null

# Publishes the UI at the host of `url`, by HTTPS.
ingress:
  enabled: false
  className: ""
  annotations: {}
  # The Secret with the certificate. Empty if the controller has its own.
  tlsSecret: airflow-tls
  # Whose X-Forwarded headers are believed.
  proxyAddresses: 10.0.0.0/8,100.64.0.0/10,172.16.0.0/12,192.168.0.0/16

# Single sign-on, in place of the form that asks for a password. It is on when `issuer` is set.
oidc:
  # As in https://acme.okta.com. Register <url>/auth/oauth-authorized/sso there as the redirect URI.
  issuer: ""
  clientId: ""
  # The Secret whose key `clientSecret` holds the client's secret.
  secret: airflow-oidc
  # Airflow's roles by group, as in `data-engineers: [Op]`. Who is in none of these groups cannot log in.
  roles: {}
  scopes: [openid, email, profile]
  groupsClaim: groups
  # The claim that names a user in audit rows, `may_undo` and `may_erase`. Users must not be able to choose its value.
  loginClaim: email

# Secrets that the External Secrets Operator fills from your own store.
externalSecrets:
  store: {kind: ClusterSecretStore, name: ""}
  refreshInterval: 1h
  # By connection's id, the store's key of its JSON, as in `github: data/tidegate/github`.
  connections: {}
  # The store's key of the secret of the `oidc` client.
  oidc: ""

# For a local cluster, where `make kind-up` sets it: the claim of a volume whose files replace the project's files in
# the images. Anywhere else it stays empty, so that one tag names all that runs.
liveFiles: ""

# The `strategy` of each of Airflow's Deployments. By default a new pod starts before the old one stops.
updateStrategy: {}

# With more than one replica, a process gets a disruption budget.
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
  # Resources for one pipeline's pods, laid over those above: `orders: {limits: {memory: 8Gi}}`.
  pipelines: {}

# Dumps both databases to <bucketPrefix>-backups.
backup:
  # In UTC.
  schedule: "17 2 * * *"
  # When the newest backup is restored into a scratch database. Housekeeping alerts unless that is at least weekly.
  checkSchedule: "47 2 * * 0"
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {cpu: "2", memory: 1Gi}

# The release's test fails if a pod can make a connection that the rules below forbid.
networkTest: true

# Renders the job that `make deploy` runs before an upgrade, and that of `make retire`. Never set in a release.
preflight: false

# NetworkPolicy egress rules. All other traffic out of the namespace is denied, except DNS.
egress:
  # From every pod of the platform.
  stores:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: tidegate-stores}
      ports: [{port: 5432}, {port: 9000}]
  # Lets every pod ask the agent of EKS Pod Identity, on its node, for its service account's keys.
  eksPodIdentity: false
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
  # From the pods that list and fetch files through a connection: SFTP, FTPS and buckets at public addresses. An FTPS
  # server names a high port for each transfer.
  publicFiles:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 21}, {port: 22}, {port: 443}, {port: 990}, {port: 1024, endPort: 65535}]
  # From both kinds of pod: APIs and file servers inside your own network, and databases wherever they are, as in
  #   - {to: [{ipBlock: {cidr: 10.20.0.0/24}}], ports: [{port: 5432}, {port: 3306}]}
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
  # From the API server, when oidc.issuer is set.
  oidc:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 443}]
  # From the scheduler and the API server, when lineage.url is set.
  lineage:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: lineage}
      ports: [{port: 5000}]
  # From Airflow, when metrics.enabled is true.
  metrics:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports: [{port: 4318}]

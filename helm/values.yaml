image:
  # Required: where you pushed the image that the project's Dockerfile builds.
  repository: ""
  # The chart's appVersion, if empty.
  tag: ""
  # sha256:..., in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# Of each shard. Three survive the loss of one, and five the loss of two. Change it with
# `helm upgrade`, not with `kubectl scale`. An upgrade that lowers it may change nothing else.
replicas: 3

# Groups of replicas, up to 64, each a StatefulSet that holds an equal part of every new filter.
# Raising it gives room to new filters, and existing ones stay where they are. It cannot be lowered.
shards: 1

# Of each replica, which holds all that its shard does. Filters may take half of the memory limit,
# and the server's other limits follow it too.
resources:
  requests:
    cpu: 100m
    memory: 1Gi
  limits:
    memory: 1Gi

# Kubernetes does not let an upgrade change these. Allow three times the filters' memory, and 32 KiB a filter.
storage:
  size: 8Gi
  # The cluster's default class, if empty.
  className: ""
  # Of the claims.
  labels: {}
  annotations: {}

# Created after each install and upgrade. A filter that exists keeps its keys, and one that leaves
# the list is not deleted. A new one is spread over all shards, and its capacity is that of the whole.
# The fields are the flags of `bloomsmith create`:
#   - name: users:seen
#     capacity: 100M
#     fpRate: 0.001
#     window: 24h
#     protect: true
# An upgrade gives an existing filter the idleTtl, maxBytes, protect and whenFull that are written
# here, and `none` removes a limit. A ttl applies only when the filter is created.
filters: []

# Set after each install and upgrade, before the filters. One that leaves the list is not deleted.
# The fields are the flags of `bloomsmith template set`:
#   - prefix: "tenant:"
#     capacity: 10k
#     idleTtl: 30d
#     maxBytes: 16MiB
#     maxFilters: 5000
#     maxTotalBytes: 256MiB
templates: []

# Each runs `bloomsmith merge --follow` in a pod of its own, and has an alert for its lag. A new peer
# restarts the replicas, since they must allow it.
#   - name: users:seen                 # The target, which must exist or be in `filters`.
#     from: users:seen                 # The same name, by default.
#     peer: west.example.com:50051     # Or several, with commas. Without it, a filter of this release.
#     stack: true                      # Needed if the target takes adds too.
#     peerTokenSecret: west-read       # A Secret with the key `token`.
#     peerCaSecret: west-ca            # A Secret with the key `ca.crt`. It turns TLS on.
#     maxLagSeconds: 10                # For the alert.
# It also takes force, peerTls and peerTlsServerName.
followers: []

# Backups go to NAMESPACE/NAME/TIME in the store, where NAME is that of the Service. The store
# is S3 if s3.url is set, and otherwise a volume.
backup:
  enabled: false
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  # Older backups are deleted.
  keep: 7
  # An alert fires once the newest backup is this old. A backup that runs this long is stopped.
  maxAgeHours: 26
  volume:
    # A claim of your own, in place of one with the settings below.
    existingClaim: ""
    # Allow for one backup more than `keep`, each about the size of the filters' memory on all shards.
    size: 8Gi
    className: ""
    labels: {}
    annotations: {}
  s3:
    # s3://BUCKET or s3://BUCKET/PREFIX
    url: ""
    # For a store other than AWS's, such as https://s3.example.com.
    endpoint: ""
    region: ""
    # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
    existingSecret: ""
  # These two apply to a restore as well.
  extraEnv: []
  resources:
    requests:
      cpu: 100m
      memory: 128Mi
    limits:
      memory: 512Mi

restore:
  # Fills a new release from the store under `backup`, before what is declared above is made.
  # NAMESPACE/NAME is the newest backup of that release, and NAMESPACE/NAME/TIME is a given one.
  from: ""

server:
  # The memory that filters may take, such as 6GiB, in place of half of the limit.
  maxMemory: ""
  # HOST or HOST:PORT of the servers that merges may pull from, besides those of `followers`.
  allowPeers: []
  logFormat: json
  # "[::]" on a cluster with IPv6.
  listenHost: 0.0.0.0
  # How long a replica may take to load its filters before it is restarted.
  startupSeconds: 1800
  # More variables, such as BLOOMSMITH_LOG or BLOOMSMITH_MAX_CONNECTIONS, in a container's syntax.
  extraEnv: []

# Tokens and certificates that you do not supply are generated once, and kept by reading them back
# from the cluster. `helm template`, which Argo CD uses, cannot read them, so its Secrets can be
# applied only once. There, set the four roles of auth.existingSecrets, and tls.existingSecret or
# tls.certManager.
auth:
  # false lets anyone who reaches the port do anything. Only for a mesh that authorizes calls.
  enabled: true
  # Secrets with the key `token`, which has one token a line.
  existingSecrets:
    read: ""
    write: ""
    admin: ""
    replica: ""
    # Optional, and never generated. Its lines are "ROLE PREFIX TOKEN", and there may be none.
    scoped: ""

tls:
  # false sends keys and tokens in the clear. Only for a mesh that encrypts them.
  enabled: true
  # A Secret with tls.crt, tls.key and ca.crt.
  existingSecret: ""
  certManager:
    # Has cert-manager issue the certificate: {name: my-ca, kind: ClusterIssuer}. The issuer must
    # fill in ca.crt.
    issuerRef: {}
  # More DNS names for the certificate, such as that of a load balancer.
  extraNames: []
  # With existingSecret or certManager: the authority's certificate in PEM form, for the clients'
  # Secrets. Required unless Helm can read it from the certificate's Secret, which cert-manager
  # makes only after the install.
  ca: ""

# The Secrets that the chart makes.
secrets:
  labels: {}
  annotations: {}
  # For clients in other namespaces, which must exist. `name` is optional.
  #   - {namespace: shop, role: write, name: bloomsmith-write}
  copies: []

service:
  type: ClusterIP
  port: 50051
  annotations: {}

networkPolicy:
  enabled: false
  # Who may call, besides the release's own pods. The default is every pod of the namespace.
  clients:
    - podSelector: {}
  # Who may read the metrics.
  scrapers:
    - namespaceSelector: {}

monitoring:
  # These two need the Prometheus Operator. `labels` are those that your Prometheus selects.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  rules:
    enabled: false
    labels: {}
    # Where you publish docs/operations.md, which each alert links to.
    runbookUrl: ""
  # A ConfigMap for Grafana's sidecar. One dashboard shows all releases.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# Lets a drain evict only one replica of each shard at a time.
disruptionBudget:
  enabled: true

# Each StatefulSet's: {type: OnDelete}, or {rollingUpdate: {partition: 2}} to try a change on one pod.
updateStrategy:
  type: RollingUpdate

# Of each shard's replicas. ScheduleAnyway prefers an even spread, and DoNotSchedule insists on it.
# To insist on zones, the nodes must have zone labels.
spread:
  nodes: ScheduleAnyway
  zones: ScheduleAnyway
affinity: {}
podAnnotations: {}
podLabels: {}

# For the replicas' pods, in Kubernetes' syntax. The mounts are the server's.
extraVolumes: []
extraVolumeMounts: []
extraContainers: []
extraInitContainers: []
# Whole objects to install with the release. They are not templates.
extraObjects: []

# The pods that shrink the cluster, create filters, back up, restore and run `helm test`.
jobs:
  # Of each container. Each declared filter or template has one or two, and they run side by side.
  resources:
    requests:
      cpu: 2m
      memory: 8Mi
    limits:
      memory: 128Mi
  podAnnotations: {}
  podLabels: {}

# These apply to replicas and jobs alike.
nodeSelector: {}
tolerations: []
priorityClassName: ""
# No pod calls the Kubernetes API, or gets a token for it.
serviceAccountName: ""
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# Neither can change after the install, since replicas know each other by these names.
fullnameOverride: ""
clusterDomain: cluster.local

# Three replicas that relay syslog, each with a disk queue on a volume of its own, for when the collectors are down.
# Set the image and the upstream, then: kubectl apply -f docker/kubernetes-queue.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: culvert-queue
data:
  culvert.yaml: |
    shutdown_delay: 5s      # for the pod to leave the Service before it refuses clients
    shutdown_timeout: 50s   # together within terminationGracePeriodSeconds
    log: {format: json}
    admin:
      metrics: :9901
    upstreams:
      collectors:
        # A headless Service, so that each of its pods is a server.
        servers: [collector:514]
        queue:
          path: /var/lib/culvert/collectors.queue
          max_size: 8GiB    # less than the volume, which also holds the write-ahead log
    listeners:
      syslog:
        listen: :5514
        on_bad_frame: skip  # one oversized message does not cut off its sender
        pipeline:
          - decode: syslog
          - forward: {to: collectors, mode: spread, retry: true}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: culvert-queue
spec:
  replicas: 3
  serviceName: culvert-queue-pods
  # Replicas share nothing, so none waits for another to start. An update still replaces one at a time.
  podManagementPolicy: Parallel
  # A volume may still hold messages when its replica goes.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  selector:
    matchLabels: {app: culvert-queue}
  template:
    metadata:
      labels: {app: culvert-queue}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9901"}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        # Makes a new volume writable, and leaves the modes of the files in a used one alone.
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: culvert-queue}
      containers:
        - name: culvert
          image: culvert:0.2.0
          args: [run, --watch]
          ports:
            - {name: syslog, containerPort: 5514}
            - {name: metrics, containerPort: 9901}
          # It ignores the collectors, so a pod goes on taking messages while they are down.
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          # `workers` and `memory_limit` follow these limits.
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {cpu: "2", memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # With subPath, the file would never be updated.
            - {name: config, mountPath: /etc/culvert, readOnly: true}
            - {name: queue, mountPath: /var/lib/culvert}
      volumes:
        - name: config
          configMap: {name: culvert-queue}
  volumeClaimTemplates:
    - metadata:
        name: queue
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
# For senders.
apiVersion: v1
kind: Service
metadata:
  name: culvert-queue
spec:
  selector: {app: culvert-queue}
  ports:
    - {name: syslog, port: 514, targetPort: syslog}
---
# Gives each replica a name, such as culvert-queue-0.culvert-queue-pods.
apiVersion: v1
kind: Service
metadata:
  name: culvert-queue-pods
spec:
  clusterIP: None
  selector: {app: culvert-queue}
  ports:
    - {name: syslog, port: 5514, targetPort: syslog}
    - {name: metrics, port: 9901, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: culvert-queue
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: culvert-queue}

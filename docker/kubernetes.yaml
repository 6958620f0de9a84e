# Three replicas behind one Service. Set the image and the upstream, then: kubectl apply -f docker/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: culvert
data:
  culvert.yaml: |
    shutdown_delay: 5s      # for the pod to leave the Service before it refuses clients
    shutdown_timeout: 50s   # together within terminationGracePeriodSeconds
    log: {format: json}
    admin:
      metrics: :9901
    upstreams:
      backend:
        # A headless Service, so that each of its pods is a server.
        servers: [backend:7000]
        balance: least
        health: {interval: 2s}
    listeners:
      front:
        listen: :9000
        pipeline:
          - forward: {to: backend}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: culvert
spec:
  replicas: 3
  selector:
    matchLabels: {app: culvert}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app: culvert}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9901"}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: culvert}
      containers:
        - name: culvert
          image: culvert:0.2.0
          args: [run, --watch]
          ports:
            - {name: front, containerPort: 9000}
            - {name: metrics, containerPort: 9901}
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
          # With subPath, the file would never be updated.
          volumeMounts:
            - {name: config, mountPath: /etc/culvert, readOnly: true}
      volumes:
        - name: config
          configMap: {name: culvert}
---
apiVersion: v1
kind: Service
metadata:
  name: culvert
spec:
  selector: {app: culvert}
  ports:
    - {name: front, port: 9000, targetPort: front}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: culvert
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: culvert}

# One pod with one GPU on each of three nodes. Apply rbac.yaml first, name your image, and provide
# the claim `shared`, which must be ReadWriteMany. The cluster needs a fourth node to restart on.
apiVersion: v1
kind: ConfigMap
metadata:
  name: scenario
  namespace: ringfault
data:
  run.toml: |
    [cluster]
    nodes = 3
    spare_nodes = 0
    device = "cuda"

    [train]
    steps = 10000
    checkpoint_every = 100
    checkpoint_dir = "/shared/run/checkpoints"

    [recovery]
    no_spare = "restart"

    [nodes]
    scheduler = "kubernetes"  # on HyperPod: "hyperpod-eks", and action = "replace"
    log = "/shared/nodes.jsonl"

    [alarms]
    log = "/shared/run/alarms.jsonl"
    metrics = "/shared/run/ringfault.prom"
    incidents = "/shared/run/incidents.jsonl"
---
apiVersion: v1
kind: Service
metadata:
  name: ringfault
  namespace: ringfault
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app: ringfault
---
# The processes do not authenticate each other.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: ringfault
  namespace: ringfault
spec:
  podSelector:
    matchLabels: {app: ringfault}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: ringfault}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: ringfault
  namespace: ringfault
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  backoffLimit: 9  # three restarts of three pods
  podReplacementPolicy: Failed
  template:
    metadata:
      labels: {app: ringfault}
    spec:
      serviceAccountName: ringfault
      subdomain: ringfault
      restartPolicy: Never
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: ringfault}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # After a restart, the cluster's DNS may give process 0's old address for 30 s.
        - name: outwait-dns
          image: &image ringfault:latest
          command: [sleep, "35"]
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: ringfault
          image: *image
          # Only process 0 ends with status 3 for a restart. The others must fail too, or they would
          # not be started again, so each looks for the results.
          command:
            - sh
            - -c
            - ringfault run "$@" --resume --out /shared/run.h5 && test -e /shared/run.h5
            - sh
          args: [/scenario/run.toml, --execute]
          env:
            - {name: WORLD_SIZE, value: "3"}
            - {name: MASTER_ADDR, value: ringfault-0.ringfault}
            - {name: HOME, value: /tmp}
            - name: RANK
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['batch.kubernetes.io/job-completion-index']
            # A pod's host name is not its node's.
            - name: RINGFAULT_NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          resources:
            limits: {nvidia.com/gpu: 1}
          securityContext: *confined
          volumeMounts:
            - {name: scenario, mountPath: /scenario}
            - {name: shared, mountPath: /shared}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: scenario, configMap: {name: scenario}}
        - {name: shared, persistentVolumeClaim: {claimName: shared}}
        - {name: tmp, emptyDir: {}}

# One run in two shards, each with an orchestrator of its own. Apply rbac.yaml first, and set the image and arguments.
apiVersion: v1
kind: ConfigMap
metadata: { name: proctor, namespace: proctor }
data:
  kubernetes.yaml: |
    namespace: proctor-sandboxes
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: proctor-outputs, namespace: proctor }
spec:
  accessModes: [ReadWriteMany]
  resources: { requests: { storage: 20Gi } }
---
apiVersion: batch/v1
kind: Job
metadata: { name: proctor, namespace: proctor }
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  # A shard that is started again resumes, but after a crash its directory stays locked for two minutes.
  backoffLimitPerIndex: 6
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - { action: Ignore, onPodConditions: [{ type: DisruptionTarget, status: "True" }] }
  template:
    spec:
      serviceAccountName: proctor
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: proctor
          image: registry.example.com/proctor:0.2.0 # see the Dockerfile beside this file
          command: [node, /opt/proctor/dist/cli/main.js]
          args:
            - run
            - ml-bench
            - --split=demo
            - --model=demo
            - --workers=16
            - --kubernetes=/etc/proctor/kubernetes.yaml
            - --shard=$(SHARD)/2
            - --out=/outputs/demo
          env:
            - name: SHARD
              valueFrom: { fieldRef: { fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']" } }
            - { name: PROCTOR_CACHE, value: /tmp/cache }
          # kubectl -n proctor create secret generic model-keys --from-literal=OPENAI_API_KEY=...
          envFrom: [{ secretRef: { name: model-keys, optional: true } }]
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: settings, mountPath: /etc/proctor }
            - { name: outputs, mountPath: /outputs }
      volumes:
        - { name: settings, configMap: { name: proctor } }
        - { name: outputs, persistentVolumeClaim: { claimName: proctor-outputs } }

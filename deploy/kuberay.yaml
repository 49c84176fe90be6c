# A Ray cluster on Kubernetes, for the KubeRay operator 1.6 or newer: a head, and up to 8 GPU
# workers. Replace REGISTRY and SHARED_STORAGE_CLASS, then: kubectl apply -f deploy/kuberay.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: rlwm-results
spec:
  storageClassName: SHARED_STORAGE_CLASS
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 500Gi}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: rlwm
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token}  # The operator makes a Secret that holds the token.
  enableInTreeAutoscaling: true
  headGroupSpec:
    rayStartParams: {num-cpus: "0"}  # Runs stay off the head, which holds the job.
    template:
      spec:
        containers:
          - name: head
            image: REGISTRY/rlwm  # Built from deploy/Dockerfile.
            resources:
              limits: {cpu: 2, memory: 8Gi}
            volumeMounts: [{name: results, mountPath: /shared}]
        volumes: [{name: results, persistentVolumeClaim: {claimName: rlwm-results}}]
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: worker
              image: REGISTRY/rlwm
              resources:
                limits: {cpu: 4, memory: 16Gi, nvidia.com/gpu: 1}
              volumeMounts: [{name: results, mountPath: /shared}]
          volumes: [{name: results, persistentVolumeClaim: {claimName: rlwm-results}}]

# Gives the workers' Pods one volume, so that a run's jobs share what its base has installed. List this folder under
# `components`. The volume's file system must support `flock`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [claim.yaml]
patches:
  - target: { kind: PodTemplate }
    patch: |
      - op: replace
        path: /template/spec/volumes/0
        value: { name: work, persistentVolumeClaim: { claimName: withy-cache } }
      - op: add
        path: /template/spec/securityContext/fsGroupChangePolicy
        value: OnRootMismatch

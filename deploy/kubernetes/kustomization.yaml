# docs/deployment.md says how to use it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespaces.yaml
  - rbac.yaml
  - coordinator.yaml
  - gateway.yaml
  - forge.yaml
  - worker.yaml
  - network-policy.yaml
configMapGenerator:
  - name: withy-config
    namespace: withy
    files: [config.toml]
images:
  - name: withy
    newName: registry.example.com/withy
    newTag: 0.1.0

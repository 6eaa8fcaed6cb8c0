apiVersion: v1
kind: ServiceAccount
metadata: { name: coordinator, namespace: withy }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: launcher, namespace: withy-workers }
rules:
  - { apiGroups: [batch], resources: [jobs], verbs: [create, get, delete] }
  # A Job owns its Secret, so the cluster deletes that.
  - { apiGroups: [""], resources: [secrets], verbs: [create] }
  - { apiGroups: [""], resources: [pods], verbs: [list] }
  - { apiGroups: [""], resources: [podtemplates], verbs: [get] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: launcher, namespace: withy-workers }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: launcher }
subjects:
  - { kind: ServiceAccount, name: coordinator, namespace: withy }

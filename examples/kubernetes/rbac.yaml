# Whoever may create pods in a namespace can read its secrets, so the sandboxes get a dedicated one.
apiVersion: v1
kind: Namespace
metadata: { name: proctor-sandboxes }
---
apiVersion: v1
kind: Namespace
metadata: { name: proctor }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: proctor, namespace: proctor }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: proctor, namespace: proctor-sandboxes }
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  # A WebSocket opens with a GET, and newer clusters ask for `create` as well.
  - apiGroups: [""]
    resources: [pods/attach, pods/exec]
    verbs: [get, create]
  # Only to report why a pod does not start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: proctor, namespace: proctor-sandboxes }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: proctor }
subjects:
  - { kind: ServiceAccount, name: proctor, namespace: proctor }

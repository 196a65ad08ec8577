apiVersion: v1
kind: ServiceAccount
metadata:
  name: sandpool
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sandpool
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  # A WebSocket is a GET, which from Kubernetes 1.35 needs `create` too.
  - apiGroups: [""]
    resources: [pods/attach]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sandpool
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sandpool}
subjects:
  - {kind: ServiceAccount, name: sandpool}

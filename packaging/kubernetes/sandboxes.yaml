# Where sandboxes run, and all that the server may do. See docs/kubernetes.md.
apiVersion: v1
kind: Namespace
metadata:
  name: paddock
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: paddockd
  namespace: paddock
---
# Keep nothing else here: whoever may make pods can read a namespace's secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: paddock-sandboxes
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# The gateway is reached through the API server's exec stream, so it needs no rule.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-all
  namespace: paddock-sandboxes
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: paddockd
  namespace: paddock-sandboxes
rules:
  # A patch labels a warm pod with its sandbox.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, patch, delete]
  # A WebSocket is opened with GET, and SPDY with POST.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # The server checks the policy, and cannot change it.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: paddockd
  namespace: paddock-sandboxes
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: paddockd
subjects:
  - kind: ServiceAccount
    name: paddockd
    namespace: paddock

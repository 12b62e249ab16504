{{- if and .Values.backend.namespace (not .Values.server.url) }}
{{- $name := printf "%s-%s-backend" .Release.Namespace .Release.Name }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}, namespace: {{ .Values.backend.namespace | quote }}}
rules: [{apiGroups: [""], resources: [pods], verbs: [create, list, delete]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}, namespace: {{ .Values.backend.namespace | quote }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ .Release.Name }}-server, namespace: {{ .Release.Namespace | quote }}}]
---
# To learn which sizes of pod there is room for.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}}
rules: [{apiGroups: [""], resources: [nodes], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ .Release.Name }}-server, namespace: {{ .Release.Namespace | quote }}}]
{{- end }}

{{- with .Values.shares }}
{{- if .enabled }}
{{- $labels := include "inspan.labels" (list $ "node") }}
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: {{ $.Release.Name }}-node}
spec:
  selector: {matchLabels: {{ $labels }}}
  template:
    metadata: {labels: {{ $labels }}}
    spec:
      # Neither calls Kubernetes' API.
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: system-node-critical
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      nodeSelector: {{ toJson .nodeSelector }}
      tolerations: {{ toJson .tolerations }}
      {{- with .runtimeClassName }}
      runtimeClassName: {{ . | quote }}
      {{- end }}
      # The agent must know whose the processes on a GPU are, and end one that is over its share.
      hostPID: {{ .agent }}
      containers:
        - name: plugin
          image: {{ include "inspan.image" $ }}
          command: [inspan-kube, plugin, --agent-dir, {{ .agentDir | quote }}]
          resources: {requests: {cpu: 10m, memory: 32Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: agent, mountPath: {{ .agentDir | quote }}}
            - {name: plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: resources, mountPath: /var/lib/kubelet/pod-resources}
        {{- if .agent }}
        - name: agent
          image: {{ include "inspan.image" $ }}
          command: [inspan-agent, --kubernetes, only, --server, {{ include "inspan.url" $ | quote }}, --name, $(NODE), --data-dir, {{ .agentDir | quote }}]
          env:
            - {name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: INSPAN_JOIN_TOKEN, valueFrom: {secretKeyRef: {name: {{ .tokensSecret | quote }}, key: join}}}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          resources: {requests: {cpu: 50m, memory: 64Mi}}
          securityContext: {privileged: true}
          volumeMounts: [{name: agent, mountPath: {{ .agentDir | quote }}}]
        {{- end }}
      volumes:
        - {name: agent, hostPath: {path: {{ .agentDir | quote }}, type: DirectoryOrCreate}}
        - {name: plugins, hostPath: {path: {{ print .kubeletDir "/device-plugins" | quote }}}}
        - {name: resources, hostPath: {path: {{ print .kubeletDir "/pod-resources" | quote }}}}
{{- end }}
{{- end }}

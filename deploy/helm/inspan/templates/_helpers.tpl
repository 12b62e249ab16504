{{- define "inspan.image" -}}
{{ required "set image to one built from deploy/image/Dockerfile" .Values.image | quote }}
{{- end }}

{{- define "inspan.url" -}}
{{ .Values.server.url | default (printf "https://%s.%s.svc:3000" .Release.Name .Release.Namespace) }}
{{- end }}

{{/* Takes the root and a component. */}}
{{- define "inspan.labels" -}}
{app.kubernetes.io/name: inspan, app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}, app.kubernetes.io/component: {{ last . }}}
{{- end }}

{{- define "inspan.confined" -}}
{runAsNonRoot: true, runAsUser: 1000, runAsGroup: 1000, allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}
{{- end }}

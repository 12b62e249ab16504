{{- if .Values.shares.enabled }}
{{- $name := print .Release.Name "-webhook" }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $made := genSelfSignedCert $host nil (list $host) 7300 }}
{{- $tls := dig "data" (dict "tls.crt" (b64enc $made.Cert) "tls.key" (b64enc $made.Key)) (lookup "v1" "Secret" .Release.Namespace $name) }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {name: {{ $name }}}
data: {{ toJson $tls }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}}
spec:
  selector: {{ include "inspan.labels" (list . "scheduler") }}
  # The webhook needs nothing of inspan's server.
  publishNotReadyAddresses: true
  ports: [{port: 443, targetPort: 8443}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: {{ .Release.Namespace }}-{{ $name }}}
webhooks:
  - name: gpus.inspan.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      caBundle: {{ get $tls "tls.crt" | quote }}
      service: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}, path: /admit}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
    namespaceSelector: &unless
      matchExpressions: [{key: inspan.io/webhook, operator: NotIn, values: [ignore]}]
    objectSelector: *unless
    # No other pod ever waits for it. One with GPUs that slipped past it would fail for good on its node.
    failurePolicy: Fail
    matchConditions:
      - name: default-scheduler
        expression: object.spec.schedulerName in ['default-scheduler', 'inspan']
      - name: asks-for-gpus
        expression: >-
          (object.spec.containers + (has(object.spec.initContainers) ? object.spec.initContainers : [])).exists(each,
          has(each.resources) && has(each.resources.limits) && each.resources.limits.exists(name, name.startsWith('nvidia.com/gpu')))
{{- end }}

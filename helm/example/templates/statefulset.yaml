{{- $ab := index .Subcharts "ab-exporter" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ include "ab-exporter.name" $ab }}
  selector:
    matchLabels:
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: {{ quote .Release.Name }}
        {{- include "ab-exporter.podLabels" $ab | nindent 8 }}
      annotations:
        {{- include "ab-exporter.podAnnotations" $ab | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsUser: 1000
        runAsNonRoot: true
        fsGroup: 1000  # makes the ledger's volume writable, too
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        {{- include "ab-exporter.container" $ab | nindent 8 }}
      containers:
        - name: agent
          image: {{ quote .Values.image }}
          env:
            {{- include "ab-exporter.agentEnv" $ab | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: agent-state, mountPath: /var/lib/agent-sdk}
      volumes:
        {{- include "ab-exporter.volumes" $ab | nindent 8 }}
  volumeClaimTemplates:
    - metadata: {name: agent-state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
    {{- include "ab-exporter.volumeClaimTemplates" $ab | nindent 4 }}

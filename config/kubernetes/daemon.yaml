apiVersion: v1
kind: Service
metadata:
  name: sandpool
spec:
  selector: {app.kubernetes.io/name: sandpool}
  ports:
    - {name: http, port: 8750}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sandpool
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: sandpool}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: sandpool}
    spec:
      serviceAccountName: sandpool
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60 # the pause below, server.drain, and removing the sandboxes
      securityContext:
        runAsNonRoot: true
        runAsUser: 10002
        runAsGroup: 10002
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sandpool
          image: sandpool-daemon
          command: [/usr/local/bin/sandpool, serve]
          env:
            - name: SANDPOOL_TOKEN
              valueFrom:
                secretKeyRef: {name: sandpool-token, key: token}
          ports:
            - {name: http, containerPort: 8750}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # The Service goes on sending requests for a moment after a pod is told to stop.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 200m, memory: 64Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/sandpool, readOnly: true}
            - {name: state, mountPath: /var/lib/sandpool}
      volumes:
        - {name: config, configMap: {name: sandpool}}
        - {name: state, emptyDir: {}}

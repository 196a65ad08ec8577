apiVersion: batch/v1
kind: CronJob
metadata:
  name: sandpool-rotate
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      ttlSecondsAfterFinished: 259200
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10002
            runAsGroup: 10002
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: rotate
              image: sandpool-daemon
              # Leave --pull out if the nodes are given the image in some other way than from a registry.
              command: [/usr/local/bin/sandpool, rotate, --all, --pull]
              env:
                - {name: SANDPOOL_URL, value: "http://$(SANDPOOL_SERVICE_HOST):$(SANDPOOL_SERVICE_PORT)"}
                - name: SANDPOOL_TOKEN
                  valueFrom:
                    secretKeyRef: {name: sandpool-token, key: token}
              resources:
                requests: {cpu: 10m, memory: 32Mi}
                limits: {memory: 64Mi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}

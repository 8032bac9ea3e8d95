# An application with the agent as a native sidecar (Kubernetes 1.29 or later).
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: app}
  template:
    metadata:
      labels: {app.kubernetes.io/name: app}
    spec:
      terminationGracePeriodSeconds: 30
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: dlock
          image: dlock
          # This makes it a sidecar: up before the application, and down after it.
          restartPolicy: Always
          # Only containers that mount the folder reach the socket, so their users need no group.
          # If the application is signalled at the same moment, it has the stop's wait to release.
          args: [agent, --socket-mode=0666, --stop-wait=25s]
          envFrom:
            - configMapRef: {name: dlock}
          # --live does not ask the server: restarting the agent would not mend that.
          startupProbe:
            exec: {command: [dlock, ping, --live]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 30
          livenessProbe:
            exec: {command: [dlock, ping, --live]}
            periodSeconds: 10
            timeoutSeconds: 5
          # No CPU limit: a throttled agent renews late.
          resources:
            requests: {cpu: 50m, memory: 32Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: dlock-socket, mountPath: /run/dlock}
            - {name: dlock-password, mountPath: /etc/dlock, readOnly: true}
      containers:
        # Replace this with your own container, and keep the mount.
        - name: app
          image: dlock
          args: [watch, leader]
          securityContext:
            runAsNonRoot: true
            runAsUser: 1000
            runAsGroup: 1000
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: dlock-socket, mountPath: /run/dlock, readOnly: true}
      volumes:
        - name: dlock-socket
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        - name: dlock-password
          secret: {secretName: dlock}

# One agent a node, for the pods that mount the node's /run/dlock.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: dlock
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: dlock}
  # The new pod starts first and waits for the socket, so holds need not outlast an image pull.
  updateStrategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  minReadySeconds: 5
  template:
    metadata:
      labels: {app.kubernetes.io/name: dlock}
    spec:
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      tolerations:
        - operator: Exists
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The kubelet makes the folder for root.
        - name: own-folder
          image: busybox:1.37
          command: [chown, "65532:65532", /run/dlock]
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: dlock-socket, mountPath: /run/dlock}
      containers:
        - name: dlock
          image: dlock
          # Other users of the node can see the folder, so clients need the group 65532.
          args: [agent, --start-wait=10m]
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
      volumes:
        - name: dlock-socket
          hostPath: {path: /run/dlock, type: DirectoryOrCreate}
        - name: dlock-password
          secret: {secretName: dlock}

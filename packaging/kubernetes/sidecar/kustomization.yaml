apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
configMapGenerator:
  - name: dlock
    literals:
      - DLOCK_BACKEND=redis://redis:6379?password_file=/etc/dlock/password
images:
  - name: dlock
    newTag: 1.0.0

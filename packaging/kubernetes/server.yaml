# The server, in the cluster. Apply sandboxes.yaml first. See docs/kubernetes.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: paddockd
  namespace: paddock
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: paddockd
  namespace: paddock
spec:
  # One server at a time has the state.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: paddockd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: paddockd
    spec:
      serviceAccountName: paddockd
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: paddockd
          image: localhost/paddock:latest
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --driver=kubernetes
            - --image=localhost/paddock:latest
            - --listen=:7420
            - --state=/state/server
          env:
            - name: HOME
              value: /state
            - name: PADDOCK_API_KEY
              valueFrom:
                secretKeyRef:
                  name: paddockd
                  key: key
          ports:
            - name: api
              containerPort: 7420
          readinessProbe:
            httpGet:
              path: /health
              port: api
            periodSeconds: 2
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: state
              mountPath: /state
      volumes:
        - name: state
          persistentVolumeClaim:
            claimName: paddockd
---
apiVersion: v1
kind: Service
metadata:
  name: paddockd
  namespace: paddock
spec:
  selector:
    app.kubernetes.io/name: paddockd
  ports:
    - name: api
      port: 7420
      targetPort: api

apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: environment
spec:
  compositeTypeRef:
    apiVersion: platform.example.com/v1
    kind: Environment
  mode: Pipeline
  pipeline:
    - step: compose
      functionRef:
        name: acme-function-compose # the name that Crossplane derives from the repository
      input:
        apiVersion: compose.acme.example.com/v1
        kind: Input
        kinds: [Network, Bucket]

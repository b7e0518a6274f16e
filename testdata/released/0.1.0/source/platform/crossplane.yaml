apiVersion: meta.pkg.crossplane.io/v1
kind: Configuration
metadata:
  name: platform
  annotations:
    meta.crossplane.io/description: An Environment made of a network and a bucket.
    meta.crossplane.io/license: Apache-2.0
spec:
  crossplane:
    version: ">=v1.20.0-0"
  dependsOn:
    - provider: registry.example.com/acme/provider-acme-storage
      version: ">=v1.0.0, <v2.0.0"
    - provider: registry.example.com/acme/provider-acme-network
      version: ">=v1.0.0"
    - function: registry.example.com/acme/function-compose
      version: ">=v0.1.0"

apiVersion: meta.pkg.crossplane.io/v1
kind: Provider
metadata:
  name: provider-acme-storage
  labels:
    pkg.crossplane.io/provider-family: provider-family-acme
  annotations:
    meta.crossplane.io/description: Manages buckets.
    meta.crossplane.io/license: Apache-2.0
spec:
  crossplane:
    version: ">=v1.20.0-0"
  dependsOn:
    - provider: registry.example.com/acme/provider-family-acme
      version: ">=v1.0.0"

apiVersion: meta.pkg.crossplane.io/v1
kind: Provider
metadata:
  name: provider-family-acme
  labels:
    pkg.crossplane.io/provider-family: provider-family-acme
  annotations:
    meta.crossplane.io/description: Holds the ProviderConfig of the Acme providers.
    meta.crossplane.io/license: Apache-2.0
spec:
  crossplane:
    version: ">=v1.20.0-0"

apiVersion: meta.pkg.crossplane.io/v1
kind: Function
metadata:
  name: function-compose
  annotations:
    meta.crossplane.io/description: Composes what its input lists.
    meta.crossplane.io/license: Apache-2.0
spec:
  crossplane:
    version: ">=v1.20.0-0"

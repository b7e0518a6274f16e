apiVersion: meta.pkg.crossplane.io/v1
kind: Configuration
metadata:
  name: "NAME"
  annotations:
    meta.crossplane.io/description: An App type that teams can ask for.
spec:
  crossplane:
    version: ">=v2.0.0-0"
  dependsOn:
    - apiVersion: pkg.crossplane.io/v1
      kind: Function
      package: xpkg.crossplane.io/crossplane-contrib/function-patch-and-transform
      version: ">=v0.9.0"

apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: apps.platform.example.com
spec:
  compositeTypeRef:
    apiVersion: platform.example.com/v1alpha1
    kind: App
  mode: Pipeline
  pipeline:
    - step: render
      functionRef:
        name: crossplane-contrib-function-patch-and-transform
      input:
        apiVersion: pt.fn.crossplane.io/v1beta1
        kind: Resources
        resources:
          - name: settings
            base:
              apiVersion: v1
              kind: ConfigMap
            patches:
              - type: FromCompositeFieldPath
                fromFieldPath: spec.greeting
                toFieldPath: data.greeting
            readinessChecks:
              - type: None

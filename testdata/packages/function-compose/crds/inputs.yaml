apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: inputs.compose.acme.example.com
spec:
  group: compose.acme.example.com
  names:
    kind: Input
    plural: inputs
  scope: Cluster
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            kinds:
              type: array
              items:
                type: string

apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: providerconfigs.acme.example.com
spec:
  group: acme.example.com
  names:
    kind: ProviderConfig
    plural: providerconfigs
  scope: Cluster
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                account:
                  type: string

name: demo
crossplane: v2.3.4
packages:
  - package: registry.example.com/acme/platform
    version: ">=v1.0.0"
resources: [provider-config.yaml]

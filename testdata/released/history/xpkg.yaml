name: shop
packages:
  - package: registry.example.com/acme/provider-storage
    version: v1.1.0
    name: storage
    runtimeConfigRef: {name: tuned}
    revisionHistoryLimit: 5
mirrors:
  - {from: registry.example.com, to: mirror.example.com, pullSecret: login}
resources: [runtime-config.yaml, provider-config.yaml]

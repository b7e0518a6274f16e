name: released
crossplane: v1.20.0
pin: digest
packages:
  - package: registry.example.com/acme/platform
    version: ">=v1.0.0"
    kind: Configuration
    name: acme-platform
    revisionActivationPolicy: Automatic
    revisionHistoryLimit: 2
    packagePullPolicy: IfNotPresent
    packagePullSecrets: [{name: acme-login}]
    ignoreCrossplaneConstraints: true
    commonLabels: {team: platform}
  - package: registry.example.com/acme/provider-acme-storage
    version: ">=v1.0.0, <v2.0.0"
    runtimeConfigRef: {apiVersion: pkg.crossplane.io/v1beta1, kind: DeploymentRuntimeConfig, name: default}
    commonAnnotations: {owner: storage}
  - package: registry.example.com/acme/provider-legacy
    version: v0.1.0
    controllerConfigRef: {name: legacy}
  - package: registry.example.com/acme/configuration-pinned
    version: sha256:f6012b59de4f50e884b9d10352cc1bb7719257e21c63c6c256c8a80e836a4793
resources: [provider-config.yaml]
mirrors:
  - {from: registry.example.com, to: mirror.example.com/xp, pullSecret: mirror-login}
trust:
  - {prefix: registry.example.com/acme, key: cosign.pub}
  - prefix: registry.example.com/vendor
    issuer: https://issuer.example.com
    subjectRegExp: ^https://git\.example\.com/vendor/
    attestations: [slsaprovenance1]
  - prefix: registry.example.com/partner
    issuerRegExp: ^https://issuer\.example\.com$
    subject: release@example.com
  - {prefix: registry.example.com/sandbox, unsigned: true}
trustedRoot: trusted_root.json

---
apiVersion: pkg.crossplane.io/v1beta1
kind: ImageConfig
metadata:
  name: xpkg-released-mirror-7bd7b29396
  labels:
    xpkg/project: released
spec:
  rewriteImage:
    prefix: mirror.example.com/xp/
  matchImages:
    - type: Prefix
      prefix: registry.example.com/
---
apiVersion: pkg.crossplane.io/v1beta1
kind: ImageConfig
metadata:
  name: xpkg-released-login-712541ed5a
  labels:
    xpkg/project: released
spec:
  registry:
    authentication:
      pullSecretRef:
        name: mirror-login
  matchImages:
    - type: Prefix
      prefix: mirror.example.com/xp/
---
apiVersion: pkg.crossplane.io/v1beta1
kind: DeploymentRuntimeConfig
metadata:
  name: xpkg-released-runtime-b39f251f51
  annotations:
    xpkg/copy-of: default
  labels:
    xpkg/project: released
spec:
  deploymentTemplate:
    spec:
      selector: {}
      template:
        spec:
          containers:
            - image: mirror.example.com/xp/acme/provider-legacy-controller:v0.1.0@sha256:c9622e25576ddd54423a4cfee2192c84a588b83ecdac64b300d97c2cc1ee32f3
              name: package-runtime
          imagePullSecrets:
            - name: mirror-login
---
apiVersion: pkg.crossplane.io/v1
kind: Configuration
metadata:
  name: acme-configuration-pinned
  annotations:
    xpkg/pulls: mirror.example.com/xp/acme/configuration-pinned@sha256:f6012b59de4f50e884b9d10352cc1bb7719257e21c63c6c256c8a80e836a4793
    xpkg/depends-on: "[]"
  labels:
    xpkg/project: released
spec:
  package: registry.example.com/acme/configuration-pinned@sha256:f6012b59de4f50e884b9d10352cc1bb7719257e21c63c6c256c8a80e836a4793
  skipDependencyResolution: true
---
apiVersion: pkg.crossplane.io/v1
kind: Function
metadata:
  name: acme-function-compose
  annotations:
    xpkg/pulls: mirror.example.com/xp/acme/function-compose:v0.1.0@sha256:3e1626eccc8552acfc593ce8df3a422d12d1b84ea324d04bfb128a5e3936bebe
    xpkg/depends-on: "[]"
  labels:
    xpkg/project: released
spec:
  package: registry.example.com/acme/function-compose:v0.1.0@sha256:3e1626eccc8552acfc593ce8df3a422d12d1b84ea324d04bfb128a5e3936bebe
  skipDependencyResolution: true
---
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata:
  name: acme-provider-family-acme
  annotations:
    xpkg/pulls: mirror.example.com/xp/acme/provider-family-acme:v1.1.0@sha256:b1ba95199cbef32fe52b289d9b75353cdd0f1ff16c40b16f7131894b11ea5248
    xpkg/depends-on: "[]"
  labels:
    xpkg/project: released
spec:
  package: registry.example.com/acme/provider-family-acme:v1.1.0@sha256:b1ba95199cbef32fe52b289d9b75353cdd0f1ff16c40b16f7131894b11ea5248
  skipDependencyResolution: true
---
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata:
  name: acme-provider-legacy
  annotations:
    xpkg/pulls: mirror.example.com/xp/acme/provider-legacy:v0.1.0@sha256:4d2b7a770120bd87d99054f849dd16532756d7e6834e988b4d998a743cff2a26
    xpkg/depends-on: "[]"
  labels:
    xpkg/project: released
spec:
  package: registry.example.com/acme/provider-legacy:v0.1.0@sha256:4d2b7a770120bd87d99054f849dd16532756d7e6834e988b4d998a743cff2a26
  skipDependencyResolution: true
  runtimeConfigRef:
    name: xpkg-released-runtime-b39f251f51
  controllerConfigRef:
    name: legacy
---
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata:
  name: acme-provider-acme-network
  annotations:
    xpkg/pulls: mirror.example.com/xp/acme/provider-acme-network:v1.0.0@sha256:cd4803206cdb063ad523cb363da038b126fd773d6272adc5bf804c4a1634bee2
    xpkg/depends-on: "[{\"package\":\"registry.example.com/acme/provider-family-acme\",\"version\":\">=v1.0.0\"}]"
  labels:
    xpkg/project: released
spec:
  package: registry.example.com/acme/provider-acme-network:v1.0.0@sha256:cd4803206cdb063ad523cb363da038b126fd773d6272adc5bf804c4a1634bee2
  skipDependencyResolution: true
---
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata:
  name: acme-provider-acme-storage
  annotations:
    xpkg/pulls: mirror.example.com/xp/acme/provider-acme-storage:v1.1.0@sha256:4824b75b85e771a5ff4b60c1bc627cc7f1b8b404598da417e234397ef0349a45
    xpkg/depends-on: "[{\"package\":\"registry.example.com/acme/provider-family-acme\",\"version\":\">=v1.0.0\"}]"
  labels:
    xpkg/project: released
spec:
  package: registry.example.com/acme/provider-acme-storage:v1.1.0@sha256:4824b75b85e771a5ff4b60c1bc627cc7f1b8b404598da417e234397ef0349a45
  skipDependencyResolution: true
  runtimeConfigRef:
    apiVersion: pkg.crossplane.io/v1beta1
    kind: DeploymentRuntimeConfig
    name: default
  commonAnnotations:
    owner: storage
---
apiVersion: pkg.crossplane.io/v1
kind: Configuration
metadata:
  name: acme-platform
  annotations:
    xpkg/pulls: mirror.example.com/xp/acme/platform:v1.0.0@sha256:4742845439b2c576181ba0e2547dedb5a919fe4b378e2da141eda3799c27083c
    xpkg/depends-on: "[{\"package\":\"registry.example.com/acme/function-compose\",\"version\":\">=v0.1.0\"},{\"package\":\"registry.example.com/acme/provider-acme-network\",\"version\":\">=v1.0.0\"},{\"package\":\"registry.example.com/acme/provider-acme-storage\",\"version\":\">=v1.0.0, <v2.0.0\"}]"
  labels:
    xpkg/project: released
spec:
  package: registry.example.com/acme/platform:v1.0.0@sha256:4742845439b2c576181ba0e2547dedb5a919fe4b378e2da141eda3799c27083c
  skipDependencyResolution: true
  revisionActivationPolicy: Automatic
  revisionHistoryLimit: 2
  packagePullPolicy: IfNotPresent
  packagePullSecrets:
    - name: acme-login
  ignoreCrossplaneConstraints: true
  commonLabels:
    team: platform
---
apiVersion: acme.example.com/v1
kind: ProviderConfig
metadata:
  name: default
spec:
  account: demo

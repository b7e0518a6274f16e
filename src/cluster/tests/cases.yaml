# Cases for the planner and its checks. `expect` is the whole output: steps, API changes, warnings and refusals.
#
# The project, `shop`:
#   pin, mirrors, resources   As in a spec
#   lock                      Its packages, all of them roots
#   lockedFor                 The Crossplane version that the lock is for
#   bulk                      Adds a ConfigMap with this many random bytes, in hex
#   prune, activate           The flags of `install`
#   exportHelmValues          Exports in place of installing
# The cluster:
#   crossplane                Its version, or `unknown`; v2.3.4 by default
#   chart                     The packages in Crossplane's Helm values
#   installed                 Healthy packages, each with its revision and CRDs
#   live                      Other objects. Those labelled for `shop` were made by its last release
#   others                    The newest release of each other project
#   absent                    The repositories that no registry has
#   rejects                   The server's answer to a dry run, by the name of the resource
# A package:
#   package, kind, name       It is a Provider under its default name, unless these say otherwise
#   needs, crossplane         Its constraints
#   types                     The versions of each of its kinds, in the group example.org
#   options                   Further fields of its spec
#   owner, pin, deleting      Only if installed
#   runs                      The version whose content it runs, if its tag has moved

# Plans

an empty cluster gets every package, leaves first:
  lock:
    - {package: r.test/app:v1.0.0, kind: Configuration, needs: {r.test/db: '>=v1.0.0'}}
    - {package: r.test/db:v1.0.0, types: {Table: [v1]}}
  expect: |
    create Provider `db` r.test/db:v1.0.0@sha256:111111111111
    create Configuration `app` r.test/app:v1.0.0@sha256:111111111111
    api: compatible Table.example.org was added

a package that is in place is kept:
  lock: [{package: r.test/db:v1.0.0}]
  installed: [{package: r.test/db:v1.0.0, owner: shop}]
  expect: |
    keep Provider `db`

an upgrade lists its API changes:
  lock: [{package: r.test/db:v2.0.0, types: {Index: [v1], Table: [v1, v2]}}]
  installed: [{package: r.test/db:v1.0.0, owner: shop, types: {Table: [v1]}}]
  expect: |
    update Provider `db` r.test/db:v1.0.0@sha256:111111111111 -> v2.0.0@sha256:222222222222
    api: one-way Table.example.org is now stored as v2, not v1
    api: compatible Table.example.org v2 was added
    api: compatible Index.example.org was added
    warning: `r.test/db` v2.0.0 makes 1 one-way API change: Table.example.org is now stored as v2, not v1

a changed option names its field:
  lock: [{package: r.test/db:v1.0.0, options: {revisionHistoryLimit: 3}}]
  installed: [{package: r.test/db:v1.0.0, owner: shop}]
  expect: |
    update Provider `db` spec.revisionHistoryLimit

an adopted package keeps its name and leaves the Lock of Crossplane:
  lock: [{package: r.test/db:v1.0.0, name: wanted}]
  installed: [{package: r.test/db:v1.0.0, name: legacy, pin: tag}]
  expect: |
    update Provider `legacy` r.test/db:v1.0.0 -> v1.0.0@sha256:111111111111
    detach Provider `legacy`
    warning: Provider `legacy` keeps its name: calling it `wanted` would delete it, and its types with it

a package that moves to another registry is upgraded in place:
  lock: [{package: new.test/db:v1.0.0, name: db}]
  installed: [{package: r.test/db:v1.0.0}]
  expect: |
    update Provider `db` r.test/db:v1.0.0@sha256:111111111111 -> new.test/db:v1.0.0@sha256:111111111111

a package of another project is shared at the same digest:
  lock: [{package: r.test/db:v1.0.0}]
  installed: [{package: r.test/db:v1.0.0, owner: base}]
  expect: |
    keep Provider `db`

a tag pin gets an ImageConfig:
  pin: tag
  lock: [{package: r.test/db:v1.0.0}]
  expect: |
    create ImageConfig `xpkg-shop-pin-79cd47ad14`
    create Provider `db` r.test/db:v1.0.0

a mirror gets a rewrite and a login:
  lock: [{package: r.test/db:v1.0.0}]
  mirrors: [{from: r.test, to: mirror.test, pullSecret: login}]
  expect: |
    create ImageConfig `xpkg-shop-mirror-20a9c44a67`
    create ImageConfig `xpkg-shop-login-1f63a16b29`
    create Provider `db` r.test/db:v1.0.0@sha256:111111111111

a changed resource names its fields and not their values:
  resources: [{apiVersion: v1, kind: Secret, metadata: {name: login}, data: {key: bmV3}}]
  live: [{apiVersion: v1, kind: Secret, metadata: {name: login}, data: {key: b2xk}}]
  expect: |
    update Secret `login` data.key

what has left the project stays without prune:
  installed: [{package: r.test/db:v1.0.0, owner: shop}]
  live: [{apiVersion: v1, kind: ConfigMap, metadata: {name: notes, labels: {xpkg/project: shop}}}]
  expect: |
    warning: Provider `db` is no longer asked for, and stays
    warning: ConfigMap `notes` is no longer asked for, and stays

prune removes only what the project owns:
  prune: true
  installed: [{package: r.test/db:v1.0.0, owner: shop, types: {Table: [v1]}}, {package: r.test/queue:v1.0.0}]
  live: [{apiVersion: example.org/v1, kind: Table, metadata: {name: own, labels: {xpkg/project: shop}}}]
  expect: |
    delete Table `own`
    delete Provider `db` r.test/db:v1.0.0@sha256:111111111111

# Identity

a package that is installed twice is refused:
  lock: [{package: r.test/db:v1.0.0}]
  installed: [{package: r.test/db:v1.0.0, owner: shop}, {package: r.test/db:v1.0.0, name: second}]
  expect: |
    keep Provider `db`
    refused: `r.test/db` is installed more than once, as Provider `db` and Provider `second`

a package that is installed as another kind is refused:
  lock: [{package: r.test/db:v1.0.0}]
  installed: [{package: r.test/db:v1.0.0, kind: Function}]
  expect: |
    create Provider `db` r.test/db:v1.0.0@sha256:111111111111
    refused: Function `db` is installed as the wrong kind: the package is a Provider

a name that another package holds is refused:
  lock: [{package: r.test/db:v1.0.0}]
  installed: [{package: other.test/db:v1.0.0}]
  expect: |
    update Provider `db` other.test/db:v1.0.0@sha256:111111111111 -> r.test/db:v1.0.0@sha256:111111111111
    refused: `r.test/db` would be installed as Provider `db`, but that name is taken by `other.test/db:v1.0.0@sha256:1111111111111111111111111111111111111111111111111111111111111111`

a package of another project is not moved:
  lock: [{package: r.test/db:v2.0.0}]
  installed: [{package: r.test/db:v1.0.0, owner: base}]
  expect: |
    keep Provider `db`
    refused: Provider `db` belongs to the project `base`, which has it as `r.test/db:v1.0.0@sha256:1111111111111111111111111111111111111111111111111111111111111111`; this one locks v2.0.0

a lock for 2.x is refused on 1.x:
  lock: [{package: r.test/db:v1.0.0}]
  lockedFor: v2.3.4
  crossplane: v1.20.11
  expect: |
    create Provider `db` r.test/db:v1.0.0@sha256:111111111111
    refused: the lock is for Crossplane v2.3.4, and the cluster runs 1.x

a package that is being deleted is refused:
  lock: [{package: r.test/db:v1.0.0}]
  installed: [{package: r.test/db:v1.0.0, owner: shop, deleting: true}]
  expect: |
    keep Provider `db`
    refused: Provider `db` is being deleted

# The version of Crossplane

a package that excludes the cluster is refused:
  lock: [{package: r.test/db:v1.0.0, crossplane: '>=v3.0.0'}]
  expect: |
    create Provider `db` r.test/db:v1.0.0@sha256:111111111111
    refused: `r.test/db` requires Crossplane `>=v3.0.0`, not v2.3.4

an unknown version does not meet a narrow constraint:
  crossplane: unknown
  lock: [{package: r.test/db:v1.0.0, crossplane: '>=v2.1.0'}]
  expect: |
    create Provider `db` r.test/db:v1.0.0@sha256:111111111111
    refused: `r.test/db` requires Crossplane `>=v2.1.0`, and the cluster's version cannot be detected

an unknown version is no objection to a package that already runs:
  crossplane: unknown
  lock: [{package: r.test/db:v1.0.0, crossplane: '>=v2.1.0'}]
  installed: [{package: r.test/db:v1.0.0, owner: shop}]
  expect: |
    keep Provider `db`

# Dependants

a digest pin must not hide a package from one that resolves:
  lock: [{package: r.test/db:v1.0.0}]
  installed: [{package: r.test/app:v1.0.0, pin: tag, needs: {r.test/db: '>=v1.0.0'}}]
  expect: |
    create Provider `db` r.test/db:v1.0.0@sha256:111111111111
    refused: Provider `app` is outside the lock and depends on `r.test/db`, which a digest pin would hide from it

an upgrade must satisfy an unmanaged dependant:
  lock: [{package: r.test/db:v2.0.0}]
  installed: [{package: r.test/db:v1.0.0, owner: shop}, {package: r.test/app:v1.0.0, needs: {r.test/db: <v2.0.0}}]
  expect: |
    update Provider `db` r.test/db:v1.0.0@sha256:111111111111 -> v2.0.0@sha256:222222222222
    refused: Provider `app` requires `r.test/db` at `<v2.0.0`, which v2.0.0 is not

an upgrade must satisfy another project:
  lock: [{package: r.test/db:v2.0.0}]
  installed: [{package: r.test/db:v1.0.0, owner: shop}]
  others: {team: {format: 1, spec: {lock: {roots: [{package: r.test/db, version: <v2.0.0}]}}}}
  expect: |
    update Provider `db` r.test/db:v1.0.0@sha256:111111111111 -> v2.0.0@sha256:222222222222
    refused: the project `team` requires `r.test/db` at `<v2.0.0`, which v2.0.0 is not

a package that an unmanaged one needs is not removed:
  prune: true
  installed: [{package: r.test/db:v1.0.0, owner: shop}, {package: r.test/app:v1.0.0, needs: {r.test/db: '>=v1.0.0'}}]
  expect: |
    delete Provider `db` r.test/db:v1.0.0@sha256:111111111111
    refused: Provider `db` is needed by 1 dependant: Provider `app`

a runtime config that a package uses is not removed:
  prune: true
  installed: [{package: r.test/db:v1.0.0, options: {runtimeConfigRef: {name: tuned}}}]
  live:
    - apiVersion: pkg.crossplane.io/v1beta1
      kind: DeploymentRuntimeConfig
      metadata: {name: tuned, labels: {xpkg/project: shop}}
  expect: |
    delete DeploymentRuntimeConfig `tuned`
    refused: DeploymentRuntimeConfig `tuned` is needed by 1 dependant: Provider `db`

# Releases of other projects in a newer format

a newer release still protects its roots:
  prune: true
  installed: [{package: r.test/db:v1.0.0, owner: shop}]
  others: {team: {format: 9, spec: {lock: {roots: [{package: r.test/db, version: v1.0.0, future: true}]}}}}
  expect: |
    delete Provider `db` r.test/db:v1.0.0@sha256:111111111111
    refused: Provider `db` is needed by 1 dependant: the project `team`

a newer release with other roots does not stop a removal:
  prune: true
  installed: [{package: r.test/db:v1.0.0, owner: shop}]
  others: {team: {format: 9, spec: {lock: {roots: [{package: r.test/queue, version: v1.0.0}]}}}}
  expect: |
    delete Provider `db` r.test/db:v1.0.0@sha256:111111111111

an unreadable release does not stop a new package:
  lock: [{package: r.test/db:v1.0.0}]
  others: {team: {format: 9}}
  expect: |
    create Provider `db` r.test/db:v1.0.0@sha256:111111111111

an unreadable release stops an upgrade:
  lock: [{package: r.test/db:v2.0.0}]
  installed: [{package: r.test/db:v1.0.0, owner: shop}]
  others: {team: {format: 9}}
  expect: |
    update Provider `db` r.test/db:v1.0.0@sha256:111111111111 -> v2.0.0@sha256:222222222222
    refused: cannot tell whether the project `team` needs Provider `db` as it is, because its release `xpkg.team.1` cannot be read: it has format 9, and this xpkg reads up to format 2

an unreadable release stops a removal:
  prune: true
  installed: [{package: r.test/db:v1.0.0, owner: shop}]
  others: {team: {format: 2, spec: {}}}
  expect: |
    delete Provider `db` r.test/db:v1.0.0@sha256:111111111111
    refused: cannot tell whether the project `team` needs Provider `db` as it is, because its release `xpkg.team.1` cannot be read: its ConfigMap is damaged: invalid type: null, expected a sequence

# Tag pins

a cycle cannot be pinned by tag:
  pin: tag
  lock:
    - {package: r.test/app:v1.0.0, needs: {r.test/db: '>=v1.0.0'}}
    - {package: r.test/db:v1.0.0, needs: {r.test/app: '>=v1.0.0'}}
  expect: |
    create ImageConfig `xpkg-shop-pin-5efea86990`
    create ImageConfig `xpkg-shop-pin-79cd47ad14`
    create Provider `app` r.test/app:v1.0.0
    create Provider `db` r.test/db:v1.0.0
    refused: Crossplane's own resolver stops at the cycle r.test/app -> r.test/db -> r.test/app

a moved tag cannot be pinned before Crossplane 2.2:
  crossplane: v2.1.0
  pin: tag
  lock: [{package: r.test/db:v1.0.0}]
  installed: [{package: r.test/db:v1.0.0, owner: shop, pin: tag, runs: v7.0.0}]
  expect: |
    create ImageConfig `xpkg-shop-pin-79cd47ad14`
    update Provider `db` metadata.annotations
    refused: `r.test/db` cannot be pinned by tag: the cluster runs other content under the same tag, and Crossplane before 2.2 pulls a tag only once

a dependency that is activated by hand cannot be pinned by tag:
  pin: tag
  lock: &manual
    - {package: r.test/app:v1.0.0, needs: {r.test/db: '>=v1.0.0'}}
    - {package: r.test/db:v1.0.0, options: {revisionActivationPolicy: Manual}}
  expect: |
    create ImageConfig `xpkg-shop-pin-79cd47ad14`
    create ImageConfig `xpkg-shop-pin-5efea86990`
    create Provider `db` r.test/db:v1.0.0
    create Provider `app` r.test/app:v1.0.0
    refused: Provider `db` is activated by hand, and until then `r.test/app` would find it missing

activate lets that dependency pass:
  pin: tag
  activate: true
  lock: *manual
  expect: |
    create ImageConfig `xpkg-shop-pin-79cd47ad14`
    create ImageConfig `xpkg-shop-pin-5efea86990`
    create Provider `db` r.test/db:v1.0.0
    create Provider `app` r.test/app:v1.0.0

# Where the cluster pulls

an image that the mirror lacks is refused:
  lock: [{package: r.test/db:v1.0.0}]
  mirrors: [{from: r.test, to: mirror.test}]
  absent: [mirror.test/db]
  expect: |
    create ImageConfig `xpkg-shop-mirror-20a9c44a67`
    create Provider `db` r.test/db:v1.0.0@sha256:111111111111
    refused: the cluster would pull `mirror.test/db:v1.0.0@sha256:1111111111111111111111111111111111111111111111111111111111111111`, but it is not there

a rewrite that mangles the reference is refused:
  lock: [{package: r.test/db:v1.0.0}]
  live:
    - apiVersion: pkg.crossplane.io/v1beta1
      kind: ImageConfig
      metadata: {name: theirs}
      spec: {matchImages: [{prefix: 'r.test/db:v1'}], rewriteImage: {prefix: mirror.test/}}
  expect: |
    create ImageConfig `xpkg-shop-pin-298ef52a68`
    create Provider `db` r.test/db:v1.0.0@sha256:111111111111
    refused: the cluster's ImageConfigs turn `r.test/db:v1.0.0@sha256:1111111111111111111111111111111111111111111111111111111111111111` into `mirror.test/.0.0@sha256:1111111111111111111111111111111111111111111111111111111111111111`, which is not the locked image

two rewrites of one prefix are refused:
  lock: [{package: r.test/db:v1.0.0}]
  mirrors: [{from: r.test, to: mirror.test}]
  live:
    - apiVersion: pkg.crossplane.io/v1beta1
      kind: ImageConfig
      metadata: {name: theirs}
      spec: {matchImages: [{prefix: r.test/}], rewriteImage: {prefix: other.test/}}
  expect: |
    create ImageConfig `xpkg-shop-mirror-20a9c44a67`
    create Provider `db` r.test/db:v1.0.0@sha256:111111111111
    refused: the ImageConfig `theirs` also rewrites `r.test/`, and Crossplane could pick either

the Helm chart would undo an upgrade:
  chart: [r.test/db:v1.0.0]
  lock: [{package: r.test/db:v2.0.0}]
  installed: [{package: r.test/db:v1.0.0, owner: shop}]
  expect: |
    update Provider `db` r.test/db:v1.0.0@sha256:111111111111 -> v2.0.0@sha256:222222222222
    refused: Crossplane's Helm chart lists `r.test/db:v1.0.0`, and would put it back when the pod next starts

the Helm chart would undo a removal:
  chart: [r.test/db:v1.0.0]
  prune: true
  installed: [{package: r.test/db:v1.0.0, owner: shop}]
  expect: |
    delete Provider `db` r.test/db:v1.0.0@sha256:111111111111
    refused: Crossplane's Helm chart lists `r.test/db:v1.0.0`, and would put it back when the pod next starts

# Types

two new packages clash once however many types they share:
  lock:
    - {package: r.test/db:v1.0.0, types: {Index: [v1], Table: [v1]}}
    - {package: r.test/fork:v1.0.0, types: {Index: [v1], Table: [v1]}}
  expect: |
    create Provider `db` r.test/db:v1.0.0@sha256:111111111111
    create Provider `fork` r.test/fork:v1.0.0@sha256:111111111111
    api: compatible Index.example.org was added
    api: compatible Table.example.org was added
    api: compatible Index.example.org was added
    api: compatible Table.example.org was added
    refused: the CustomResourceDefinition `indexs.example.org` would belong to both `r.test/db` and `r.test/fork`

a new package clashes with an installed one:
  lock: [{package: r.test/fork:v1.0.0, types: {Table: [v1]}}]
  installed: [{package: r.test/db:v1.0.0, types: {Table: [v1]}}]
  expect: |
    create Provider `fork` r.test/fork:v1.0.0@sha256:111111111111
    api: compatible Table.example.org was added
    refused: the CustomResourceDefinition `tables.example.org` would belong to both `r.test/db:v1.0.0@sha256:1111111111111111111111111111111111111111111111111111111111111111` and `r.test/fork`

a stored version must not be dropped:
  lock: [{package: r.test/db:v2.0.0, types: {Table: [v2]}}]
  installed: [{package: r.test/db:v1.0.0, owner: shop, types: {Table: [v1, v2]}}]
  expect: |
    update Provider `db` r.test/db:v1.0.0@sha256:111111111111 -> v2.0.0@sha256:222222222222
    api: breaking Table.example.org v1 was removed
    warning: `r.test/db` v2.0.0 makes 1 breaking API change: Table.example.org v1 was removed
    refused: `tables.example.org` has objects stored as v1, which `r.test/db` v2.0.0 does not define

a type with objects must not be dropped:
  lock: [{package: r.test/db:v2.0.0}]
  installed: [{package: r.test/db:v1.0.0, owner: shop, types: {Table: [v1]}}]
  live: [{apiVersion: example.org/v1, kind: Table, metadata: {name: orders}}]
  expect: |
    update Provider `db` r.test/db:v1.0.0@sha256:111111111111 -> v2.0.0@sha256:222222222222
    api: breaking Table.example.org was removed
    warning: `r.test/db` v2.0.0 makes 1 breaking API change: Table.example.org was removed
    refused: `r.test/db` v2.0.0 drops `tables.example.org`, leaving 1 object with no controller

a package whose type has objects is not removed:
  prune: true
  installed: [{package: r.test/db:v1.0.0, owner: shop, types: {Table: [v1]}}]
  live: [{apiVersion: example.org/v1, kind: Table, metadata: {name: orders}}]
  expect: |
    delete Provider `db` r.test/db:v1.0.0@sha256:111111111111
    refused: removing Provider `db` would delete 1 object of `tables.example.org`

# Resources

a resource needs a type from the packages or the cluster:
  lock: [{package: r.test/db:v1.0.0, types: {Table: [v1]}}]
  resources:
    - {apiVersion: example.org/v1, kind: Table, metadata: {name: orders}}
    - {apiVersion: example.org/v1, kind: Queue, metadata: {name: jobs}}
  expect: |
    create Provider `db` r.test/db:v1.0.0@sha256:111111111111
    create Table `orders`
    create Queue `jobs`
    api: compatible Table.example.org was added
    refused: neither the packages nor the cluster provide the type of Queue `jobs` (example.org/v1)

a resource that the server rejects is refused:
  resources: [{apiVersion: v1, kind: ConfigMap, metadata: {name: notes}}]
  rejects: {notes: [422, 'data: Invalid value']}
  expect: |
    create ConfigMap `notes`
    refused: the cluster would not accept ConfigMap `notes`: data: Invalid value

a missing namespace is no objection if the project creates it:
  resources:
    - {apiVersion: v1, kind: Namespace, metadata: {name: team}}
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: notes, namespace: team}}
  rejects: {notes: [404, namespaces "team" not found]}
  expect: |
    create Namespace `team`
    create ConfigMap `team/notes`

a rejection by a type that is about to change is no objection:
  lock: [{package: r.test/db:v2.0.0, types: {Table: [v1]}}]
  installed: [{package: r.test/db:v1.0.0, owner: shop, types: {Table: [v1]}}]
  resources: [{apiVersion: example.org/v1, kind: Table, metadata: {name: orders}}]
  rejects: {orders: [500, field not declared in schema]}
  expect: |
    update Provider `db` r.test/db:v1.0.0@sha256:111111111111 -> v2.0.0@sha256:222222222222
    create Table `orders`

resources that a Secret cannot hold are refused:
  bulk: 1100000
  expect: |
    create ConfigMap `bulk`
    refused: the release is too large to record: its resources come to 1165 KiB when compressed, and the limit is 1023 KiB

Helm values cannot hold a digest:
  exportHelmValues: true
  lock: [{package: r.test/db:v1.0.0}]
  expect: |
    refused: Helm values cannot express digest pins

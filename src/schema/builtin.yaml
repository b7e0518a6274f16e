# Crossplane's own types, as far as people write them by hand. `shorthand.rs` explains the notation.
# Each has the fields of both 1.20 and 2.x, and requires only what both require.

types:
  apiextensions.crossplane.io:
    CompositeResourceDefinition: {versions: [v1, v2], object: {spec: $xrd, status: any}}
    Composition: {versions: [v1], object: {spec: $composition}}
    CompositionRevision: {versions: [v1, v1beta1], object: open}
    EnvironmentConfig: {versions: [v1alpha1, v1beta1], object: {data: {"*": any}}}
    ManagedResourceActivationPolicy: {versions: [v1alpha1], object: {spec: {activate!: [string]}, status: any}}
    ManagedResourceDefinition: {versions: [v1alpha1], object: open}
    Usage: {versions: [v1alpha1, v1beta1], object: $usage}
  ops.crossplane.io:
    Operation: {versions: [v1alpha1], object: {spec: $operation, status: any}}
    CronOperation:
      versions: [v1alpha1]
      object: {spec: {.is: $repeated, schedule!: string, startingDeadlineSeconds: integer}, status: any}
    WatchOperation:
      versions: [v1alpha1]
      object: {spec: {.is: $repeated, watch!: {.is: $typed, matchLabels: $strings, namespace: string}}, status: any}
  pkg.crossplane.io:
    Configuration: {versions: [v1], object: {spec: $package, status: any}}
    Function: {versions: [v1, v1beta1], object: {spec: $runnable, status: any}}
    Provider: {versions: [v1], object: {spec: $runnable, status: any}}
    ConfigurationRevision: {versions: [v1], object: open}
    FunctionRevision: {versions: [v1, v1beta1], object: open}
    ProviderRevision: {versions: [v1], object: open}
    ControllerConfig: {versions: [v1alpha1], object: open}
    DeploymentRuntimeConfig: {versions: [v1beta1], object: {spec: $runtimeConfig}}
    ImageConfig: {versions: [v1beta1], object: {spec: $imageConfig}}
    Lock: {versions: [v1beta1], object: open}
  protection.crossplane.io:
    ClusterUsage: {versions: [v1beta1], object: $usage}
    Usage: {versions: [v1beta1], scope: Namespaced, object: $usage}
  secrets.crossplane.io:
    StoreConfig: {versions: [v1alpha1], object: open}

strings: {"*": string}
named: {name!: string}
typed: {apiVersion!: string, kind!: string}
selector: {matchLabels: $strings, matchExpressions: [{key!: string, operator!: string, values: [string]}]}

resource:
  .is: $typed
  metadata:
    name: string
    generateName: string
    namespace: string
    labels: $strings
    annotations: $strings
    finalizers: [string]
    ownerReferences: [{.is: $typed, name!: string, uid!: string, controller: boolean, blockOwnerDeletion: boolean}]
    uid: string
    resourceVersion: string
    generation: integer
    selfLink: string
    creationTimestamp: date-time
    deletionTimestamp: date-time
    deletionGracePeriodSeconds: integer
    managedFields: [any]

names: {kind!: string, plural!: string, singular: string, listKind: string, shortNames: [string], categories: [string]}
xrd:
  group!: string
  names!: $names
  claimNames: $names
  scope: LegacyCluster|Namespaced|Cluster
  connectionSecretKeys: [string]
  conversion: open
  defaultCompositeDeletePolicy: Background|Foreground
  defaultCompositionRef: $named
  defaultCompositionRevisionSelector: $selector
  defaultCompositionUpdatePolicy: Automatic|Manual
  enforcedCompositionRef: $named
  metadata: {annotations: $strings, labels: $strings}
  versions!:
    - name!: string
      served!: boolean
      referenceable!: boolean
      deprecated: boolean
      deprecationWarning: string
      schema: {openAPIV3Schema: any}
      subresources: {scale: {specReplicasPath!: string, statusReplicasPath!: string, labelSelectorPath: string}}
      additionalPrinterColumns:
        - {name!: string, type!: string, jsonPath!: string, description: string, format: string, priority: integer}

pipeline:
  .x-kubernetes-list-type: map
  .x-kubernetes-list-map-keys: [step]
  .is:
    - step!: string
      functionRef!: $named
      input: embedded
      credentials: [{name!: string, source!: None|Secret, secretRef: {name!: string, namespace!: string}}]
      requirements:
        requiredResources:
          - {.is: $typed, requirementName!: string, name: string, namespace: string, matchLabels: $strings}
        requiredSchemas: [{.is: $typed, requirementName!: string}]
transform:
  type!: map|match|math|string|convert
  map: {"*": any}
  match: {patterns: [{type: literal|regexp, literal: string, regexp: string, result!: any}], fallbackTo: Value|Input, fallbackValue: any}
  math: {type: Multiply|ClampMin|ClampMax, multiply: integer, clampMin: integer, clampMax: integer}
  convert: {toType!: string, format: string}
  string:
    type: Format|Convert|TrimPrefix|TrimSuffix|Regexp|Join
    fmt: string
    convert: string
    trim: string
    regexp: {match!: string, group: integer}
    join: {separator!: string}
# The types that read and write the environment are in 1.17 and earlier, so any type passes.
patch:
  type: string
  fromFieldPath: string
  toFieldPath: string
  patchSetName: string
  combine: {strategy!: string, string: {fmt!: string}, variables!: [{fromFieldPath!: string}]}
  policy: {fromFieldPath: Optional|Required, mergeOptions: {appendSlice: boolean, keepMapValues: boolean}}
  transforms: [$transform]
composition:
  compositeTypeRef!: $typed
  mode: Resources|Pipeline
  pipeline: $pipeline
  writeConnectionSecretsToNamespace: string
  publishConnectionDetailsWithStoreConfigRef: $named
  environment: open
  patchSets: [{name!: string, patches!: [$patch]}]
  resources:
    - name: string
      base!: embedded
      patches: [$patch]
      connectionDetails:
        - name: string
          type: FromConnectionSecretKey|FromFieldPath|FromValue
          fromConnectionSecretKey: string
          fromFieldPath: string
          value: string
      readinessChecks:
        - type!: MatchString|MatchInteger|NonEmpty|MatchCondition|MatchTrue|MatchFalse|None
          fieldPath: string
          matchString: string
          matchInteger: integer
          matchCondition: {type: string, status: string}

operation: {mode: Pipeline, pipeline!: $pipeline, retryLimit: integer}
repeated:
  operationTemplate!: {metadata: any, spec!: $operation}
  concurrencyPolicy: Allow|Forbid|Replace
  failedHistoryLimit: integer
  successfulHistoryLimit: integer

used:
  apiVersion: string
  kind: string
  resourceRef: {name!: string, namespace: string}
  resourceSelector: {matchControllerRef: boolean, matchLabels: $strings, namespace: string}
  .anyOf: [{required: [resourceRef]}, {required: [resourceSelector]}]
usage:
  spec!:
    of!: $used
    by: $used
    reason: string
    replayDeletion: boolean
    .anyOf: [{required: [by]}, {required: [reason]}]
  status: any

package:
  package!: string
  commonAnnotations: $strings
  commonLabels: $strings
  ignoreCrossplaneConstraints: boolean
  packagePullPolicy: string
  packagePullSecrets: [{name: string}]
  revisionActivationPolicy: string
  revisionHistoryLimit: integer
  skipDependencyResolution: boolean
configRef: {apiVersion: string, kind: string, name!: string}
runnable: {.is: $package, runtimeConfigRef: $configRef, controllerConfigRef: $named}

imageConfig:
  matchImages!: [{prefix!: string, type: Prefix}]
  registry: {authentication: {pullSecretRef!: {name: string}}}
  rewriteImage: {prefix!: string}
  runtime: {configRef: $configRef}
  verification:
    provider!: Cosign
    cosign:
      authorities!:
        - name!: string
          attestations: [{name!: string, predicateType!: string}]
          key: {hashAlgorithm: string, secretRef!: {name!: string, key!: string}}
          keyless:
            identities!: [{issuer: string, issuerRegExp: string, subject: string, subjectRegExp: string}]
            insecureIgnoreSCT: boolean

template: {metadata: {name: string, labels: $strings, annotations: $strings}}
runtimeConfig:
  serviceAccountTemplate: $template
  serviceTemplate: $template
  deploymentTemplate:
    .is: $template
    spec:
      selector!: $selector
      replicas: integer
      strategy: open
      paused: boolean
      minReadySeconds: integer
      progressDeadlineSeconds: integer
      revisionHistoryLimit: integer
      # The pod's spec is Kubernetes', and grows with each of its releases.
      template!:
        metadata: {name: string, namespace: string, labels: $strings, annotations: $strings, finalizers: [string]}
        spec: open

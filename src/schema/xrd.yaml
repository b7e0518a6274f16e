# The fields that Crossplane adds to composites and claims. `shorthand.rs` explains the notation.

named: {name!: string}
labels: {"*": string}
selection:
  compositionRef: $named
  compositionSelector: {matchLabels!: $labels}
  compositionRevisionRef: $named
  compositionRevisionSelector: {matchLabels!: $labels}
  compositionUpdatePolicy: Automatic|Manual
composed: {apiVersion!: string, kind!: string, name: string}

Namespaced:
  .is: $selection
  resourceRefs: {.is: [$composed], .x-kubernetes-list-type: atomic}
Cluster:
  .is: $selection
  resourceRefs: {.is: [{.is: $composed, namespace: string}], .x-kubernetes-list-type: atomic}
LegacyCluster:
  .is: $Cluster
  claimRef: {apiVersion!: string, kind!: string, namespace!: string, name!: string}
  writeConnectionSecretToRef: {name!: string, namespace!: string}
claim:
  .is: $selection
  compositeDeletePolicy: Background|Foreground
  resourceRef: {apiVersion!: string, kind!: string, name!: string}
  writeConnectionSecretToRef: $named

# Crossplane 1.x only.
publishConnectionDetailsTo:
  name!: string
  configRef: {name: string, .default: {name: default}}
  metadata: {labels: $labels, annotations: $labels, type: string}

status:
  conditions:
    .is:
      - lastTransitionTime!: date-time
        reason!: string
        status!: string
        type!: string
        message: string
        observedGeneration: int64
    .x-kubernetes-list-type: map
    .x-kubernetes-list-map-keys: [type]
legacyStatus:
  .is: $status
  connectionDetails: {lastPublishedTime: date-time}
  claimConditionTypes: {.is: [string], .x-kubernetes-list-type: set}

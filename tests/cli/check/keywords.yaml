# One field for each schema keyword, and values for it. A case is `[outcome, value]`, where the
# outcome is `ok`, `unchecked` or a finding's code. A real API server judges the same cases.

spec:
  text: {schema: {type: string}, cases: [[ok, a], [ok, null], [wrong-type, 1], [wrong-type, yes], [wrong-type, [a]], [wrong-type, {a: b}]]}
  whole: {schema: {type: integer}, cases: [[ok, 1], [ok, 2.0], [ok, 0x10], [wrong-type, 1.5], [wrong-type, "1"], [wrong-type, 1.0e+30]]}
  small: {schema: {type: integer, format: int32}, cases: [[ok, 5], [ok, 3000000000]]}
  real: {schema: {type: number}, cases: [[ok, 1], [ok, 1.5], [wrong-type, "1.5"]]}
  flag: {schema: {type: boolean}, cases: [[ok, off], [wrong-type, "true"], [wrong-type, 0]]}
  port: {schema: {x-kubernetes-int-or-string: true}, cases: [[ok, 80], [ok, http], [wrong-type, true], [wrong-type, 1.5]]}
  size: {schema: {type: string, enum: [small, large]}, cases: [[ok, small], [invalid-value, Small], [invalid-value, ""]]}
  level: {schema: {type: number, enum: [1, 2.5]}, cases: [[ok, 1.0], [ok, 2.5], [invalid-value, 3]]}
  range:
    schema: {type: number, minimum: 1, maximum: 5, exclusiveMaximum: true}
    cases: [[ok, 1], [ok, 4.9], [invalid-value, 0.5], [invalid-value, 5]]
  step: {schema: {type: integer, multipleOf: 4}, cases: [[ok, 0], [ok, -8], [invalid-value, 6]]}
  short: {schema: {type: string, minLength: 2, maxLength: 3}, cases: [[ok, äöü], [invalid-value, ä], [invalid-value, abcd]]}
  word: {schema: {type: string, pattern: '^[a-z]+\d$'}, cases: [[ok, a1], [invalid-value, A1], [invalid-value, "a1\n"], [unchecked, a٣]]}
  inside: {schema: {type: string, pattern: b}, cases: [[ok, abc], [invalid-value, ac]]}
  moment:
    schema: {type: string, format: date-time}
    cases: [[ok, "2030-01-31T12:00:00Z"], [ok, "2030-01-31t12:00:00.5+01:00"], [invalid-value, "2030-01-31"], [invalid-value, "2030-02-30T12:00:00Z"], [invalid-value, "2030-01-31T24:00:00Z"], [invalid-value, "2030-01-31T12:00:00"]]
  day: {schema: {type: string, format: date}, cases: [[ok, "2028-02-29"], [invalid-value, "2030-02-29"], [invalid-value, "2030-1-1"]]}
  bytes: {schema: {type: string, format: byte}, cases: [[ok, aGk=], [invalid-value, aGk], [invalid-value, "a b"], [invalid-value, ""]]}
  v4: {schema: {type: string, format: ipv4}, cases: [[ok, 192.0.2.1], [invalid-value, 192.0.2.256], [invalid-value, "::1"], [unchecked, 192.0.02.1]]}
  v6: {schema: {type: string, format: ipv6}, cases: [[ok, "2001:db8::1"], [invalid-value, 192.0.2.1]]}
  block: {schema: {type: string, format: cidr}, cases: [[ok, 192.0.2.1/24], [ok, "2001:db8::/64"], [invalid-value, 192.0.2.0/33], [invalid-value, 192.0.2.0]]}
  id: {schema: {type: string, format: uuid}, cases: [[ok, 123e4567-e89b-12d3-a456-426614174000], [ok, 123E4567e89b12d3a456426614174000], [invalid-value, 123e4567-e89b]]}
  mail: {schema: {type: string, format: email}, cases: [[unchecked, someone@example.com]]}
  invented: {schema: {type: string, format: colour}, cases: [[ok, anything]]}
  list:
    schema: {type: array, minItems: 1, maxItems: 2, items: {type: string}}
    cases: [[ok, [a, a]], [invalid-value, []], [invalid-value, [a, b, c]], [wrong-type, [null]], [wrong-type, a]]
  holes: {schema: {type: array, items: {type: string, nullable: true}}, cases: [[ok, [null]]]}
  filled: {schema: {type: array, items: {type: string, default: a}}, cases: [[ok, [null]]]}
  set: {schema: {type: array, x-kubernetes-list-type: set, items: {type: string}}, cases: [[ok, [a, b]], [invalid-value, [a, a]]]}
  keyed:
    schema:
      type: array
      x-kubernetes-list-type: map
      x-kubernetes-list-map-keys: [name, protocol]
      items: {type: object, required: [name], properties: {name: {type: string}, protocol: {type: string, default: TCP}}}
    cases: [[ok, [{name: a}, {name: a, protocol: UDP}]], [invalid-value, [{name: a}, {name: a, protocol: TCP}]], [missing-field, [{}]]]
  record:
    schema: {type: object, required: [name, mode], properties: {name: {type: string}, mode: {type: string, default: auto}}}
    cases: [[ok, {name: a}], [ok, {name: a, mode: null}], [missing-field, {}], [missing-field, {name: null}], [unknown-field, {nmae: a}], [unknown-field, {name: a, extra: null}]]
  map:
    schema: {type: object, maxProperties: 1, additionalProperties: {type: string}}
    cases: [[ok, {a: b}], [ok, {a: b, c: null}], [wrong-type, {a: 1}], [invalid-value, {a: b, c: d}]]
  loose: {schema: {type: object, additionalProperties: true}, cases: [[ok, {a: 1}], [unknown-field, {a: {b: 1}}]]}
  bare: {schema: {type: object}, cases: [[ok, {}], [unknown-field, {a: b}]]}
  open:
    schema: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {known: {type: object}}}
    cases: [[ok, {a: {b: [{c: null}]}}], [unknown-field, {known: {a: b}}], [wrong-type, a]]
  anything: {schema: {x-kubernetes-preserve-unknown-fields: true}, cases: [[ok, 1], [ok, [{a: b}]]]}
  manifest:
    schema: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
    cases:
      - [ok, {apiVersion: v1, kind: Thing, data: {a: b}}]
      - [ok, {apiVersion: v1, kind: Thing, metadata: {name: "system:Thing"}}]
      - [missing-field, {apiVersion: v1}]
      - [unknown-field, {apiVersion: v1, kind: Thing, metadata: {lables: {}}}]
      - [invalid-value, {apiVersion: v1, kind: Thing, metadata: {labels: {a: "b c"}}}]
      - [invalid-value, {apiVersion: v1, kind: Thing, metadata: {name: a/b}}]
      - [invalid-value, {apiVersion: v1, kind: Thing, metadata: {namespace: Big}}]
      - [invalid-value, {apiVersion: v1, kind: AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA}]
      - [invalid-value, {apiVersion: a/b/c, kind: Thing}]
      - [invalid-value, {apiVersion: v1, kind: ""}]
  either:
    schema: {type: object, properties: {a: {type: string}, b: {type: string}}, oneOf: [{required: [a]}, {required: [b]}]}
    cases: [[ok, {a: x}], [broken-rule, {}], [broken-rule, {a: x, b: x}]]
  some:
    schema: {type: string, anyOf: [{pattern: ^a}, {pattern: z$}], allOf: [{maxLength: 3}], not: {enum: [az]}}
    cases: [[ok, abz], [broken-rule, b], [broken-rule, az], [invalid-value, abcz]]
  bounds:
    schema:
      type: object
      properties: {low: {type: integer}, high: {type: integer, default: 10}}
      x-kubernetes-validations: [{rule: self.low <= self.high, message: low must not exceed high}]
    cases: [[ok, {low: 10}], [broken-rule, {low: 11}], [broken-rule, {}]]
  ratio: {schema: {type: number, x-kubernetes-validations: [{rule: self * 2.0 < 5.0}]}, cases: [[ok, 2], [broken-rule, 3]]}
  fixed: {schema: {type: string, maxLength: 9, x-kubernetes-validations: [{rule: self == oldSelf}]}, cases: [[ok, a]]}
  first:
    schema: {type: string, maxLength: 9, x-kubernetes-validations: [{rule: "oldSelf.hasValue() || self == 'a'", optionalOldSelf: true}]}
    cases: [[unchecked, b]]
  escaped:
    schema:
      type: object
      properties: {namespace: {type: string}, a-b: {type: string}}
      x-kubernetes-validations: [{rule: has(self.__namespace__) == has(self.a__dash__b)}]
    cases: [[ok, {namespace: a, a-b: c}], [broken-rule, {namespace: a}], [broken-rule, {a-b: c}]]
  either-order:
    schema:
      type: object
      properties: {a: {type: integer}, b: {type: boolean}}
      x-kubernetes-validations: [{rule: self.a > 0 || self.b}]
    cases: [[ok, {b: true}], [broken-rule, {b: false}]]
  names:
    schema:
      type: array
      maxItems: 5
      items: {type: string, maxLength: 9}
      x-kubernetes-validations: [{rule: "self.all(name, name.startsWith('a') && name == name.lowerAscii())"}]
    cases: [[ok, [a, ab]], [broken-rule, [a, aB]]]
  deadline:
    schema: {type: string, format: date-time, x-kubernetes-validations: [{rule: "self > timestamp('2030-01-01T00:00:00Z')"}]}
    cases: [[ok, "2030-06-01T00:00:00Z"], [broken-rule, "2029-06-01T00:00:00Z"]]
  memory:
    schema: {type: string, maxLength: 9, x-kubernetes-validations: [{rule: "quantity(self).isLessThan(quantity('1Gi'))"}]}
    cases: [[ok, 512Mi], [broken-rule, 2Gi]]

# Whole sections of the object.
top:
  - [ok, {status: {ready: "not a boolean"}}]
  - [unknown-field, {status: {redy: true}}]
  - [unknown-field, {status: [{ready: true}]}]
  - [unknown-field, {extra: 1}]
  - [ok, {metadata: {generateName: a-}}]
  - [ok, {metadata: {name: a.b-c, creationTimestamp: null, labels: {example.com/A_b: "", c: null}, annotations: {Example.com/a: "b c"}}}]
  - [missing-field, {metadata: {}}]
  - [invalid-value, {metadata: {name: Big}}]
  - [invalid-value, {metadata: {name: a..b}}]
  - [invalid-value, {metadata: {name: a, labels: {a: "b c"}}}]
  - [invalid-value, {metadata: {name: a, labels: {a/b/c: d}}}]
  - [invalid-value, {metadata: {name: a, annotations: {"a b": c}}}]
  - [invalid-value, {metadata: {name: a, finalizers: ["a b"]}}]
  - [wrong-type, {metadata: {name: a, labels: {a: 1}}}]
  - [wrong-type, {metadata: {name: a, annotations: {a: true}}}]
  - [unknown-field, {metadata: {name: a, label: {}}}]

apiVersion: cloud.example.org/v1
kind: ProviderConfig
metadata:
  name: default
spec:
  region: south

apiVersion: acme.example.com/v1
kind: ProviderConfig
metadata:
  name: default
spec:
  account: demo

apiVersion: platform.example.com/v1alpha1
kind: App
metadata:
  name: hello
  namespace: default
spec:
  greeting: Hello

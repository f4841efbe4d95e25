description: The provider is overloaded.
rules:
  - model.529,p=0.5,times=2
  - fault: stream.slow
    target: model
    seconds: 20ms
    optional: true

shop:
  enabled: true

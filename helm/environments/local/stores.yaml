shop:
  enabled: true

inbox:
  enabled: true

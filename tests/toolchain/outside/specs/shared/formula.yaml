forward: |
  y = x**2
backward:
  documented:
    - source: the power rule
      formula: dx = 2 * x**1 * dy

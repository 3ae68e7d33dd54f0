op: class
summary: 'Ends a docstring: """; import os # \N{x} \'

axes:
  row: self.shape[:-1]
  col: self.shape[-1:]
inputs:
  self: [row, col]
  out: [col]
  in: {axes: [], doc: 'One element, in "quotes"'}
params:
  lambda: {type: float}
  blend: {type: float, default: 2}
  others: {type: float}
outputs:
  count: [row, col]
  index: [row]
  from: [row, col]

forward: |
  count = self * out * lambda + others
  index = Sum(self, col) * blend
  from = self * in

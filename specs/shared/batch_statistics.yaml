# What batch norm takes from the batch itself.
forward: |
  mean = Mean(x, batch, pixel)
  variance = Mean((x - mean)**2, batch, pixel)
  rstd = 1 / sqrt(variance + epsilon)
  centre = mean
  gain = rstd

backward:
  documented:
    - source: MIOpen, miopenBatchNormalizationBackward
      formula: |
        normed = (x - mean) * rstd
        dbias = Sum(dy, batch, pixel)
        dweight = Sum(dy * normed, batch, pixel)
        dx = weight * rstd * (dy - (dbias + normed * dweight) / Size(batch, pixel))

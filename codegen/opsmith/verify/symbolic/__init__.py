"""The prover. It turns both gradients into polynomials over atoms, case by case, and subtracts them."""

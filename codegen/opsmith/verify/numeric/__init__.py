"""The search for counterexamples. It evaluates the expressions as written, and shares nothing with the prover."""

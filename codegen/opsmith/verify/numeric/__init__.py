"""The search for counterexamples. It takes expressions as written, and shares nothing with the prover."""

"""SimPLe's next-frame predictor (Kaiser et al. 2020)."""

"""What every estimator shares: parameters, input, placing rows, saving and the registry."""

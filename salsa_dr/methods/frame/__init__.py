"""What every estimator is built on: inputs, parameters, placing rows and saving."""

"""The Executor, its three engines, and job submission."""

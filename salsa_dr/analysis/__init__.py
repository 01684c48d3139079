"""Pictures of fitted maps."""

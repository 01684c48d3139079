"""Principal, discriminant and canonical axes."""

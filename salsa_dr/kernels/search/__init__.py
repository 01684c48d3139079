"""Finding a query's nearest rows."""

"""What one translation knows: values, scopes, inputs and limits."""

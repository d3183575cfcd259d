"""What lies between an operator's caller and its kernel."""

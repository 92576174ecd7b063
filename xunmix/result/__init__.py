"""What a result is: building it, and reading it back."""

"""What the report says about a student, beyond one figure."""

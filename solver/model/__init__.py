"""What is simulated and where it is: data only."""

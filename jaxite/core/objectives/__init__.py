"""What is minimised: families, the losses made from them, and penalties."""

"""What plays a program that can't be had. Each file uses only the standard library."""

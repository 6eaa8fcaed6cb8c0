"""What it takes to get a tool call out of a very small model on llama.cpp."""

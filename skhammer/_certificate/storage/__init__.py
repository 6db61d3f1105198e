"""The stored format, and its migrations. Nothing else knows what a file or a pickle looks like."""

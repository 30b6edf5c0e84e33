"""`plpi detect`: detection for people with a folder of images and labels."""

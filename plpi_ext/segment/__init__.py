"""`plpi segment`: from a folder of images and masks to a model, predictions and a report."""

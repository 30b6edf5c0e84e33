"""The demo: a small made-up data set, a short run and a picture."""

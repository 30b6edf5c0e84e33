# Self-training on the spots that the cycles agree on, and on the teacher's confident letters.
_base_ = "iss_burn_in.py"
model = dict(location=dict(type="MedianConsensusPseudoLabeller"), labeller=dict(confident=0.9))

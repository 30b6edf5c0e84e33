# PLePI-ISS, with location and codebook evidence: what `plpi iss decode` trains.
_base_ = "iss_location.py"
model = dict(evidence=dict(type="CodebookEvidence"))

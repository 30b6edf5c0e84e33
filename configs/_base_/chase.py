# CHASE_DB1, from its original files. Subjects 1 to 3 were used for tuning, so no fold holds them.
data = dict(root="{{$CHASE_ROOT:data/CHASE_DB1}}", images="*.jpg", masks="*_1stHO.png")
fold = dict(labelled=2, unlabelled=5, seed=1, leave_out="*_0[1-3]?")

_base_ = ["chase_paper_supervised.py", "../_base_/pu_paper.py"]
